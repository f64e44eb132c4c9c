"""What a search asks for, as IMAP criteria and as a test that the gateway can run itself."""

import unicodedata
from dataclasses import dataclass, field
from datetime import date

from gateway.imap.encode import Argument
from gateway.imap.search import imap_date

EVERYWHERE = "*"


@dataclass(frozen=True, slots=True)
class Query:
    folder: str = "INBOX"
    terms: dict[str, str] = field(default_factory=dict)  # by "from", "to", "subject" or "text"
    since: date | None = None
    before: date | None = None
    unseen: bool = False
    flagged: bool = False
    has_attachments: bool = False
    attachment_text: str = ""

    @property
    def is_newest_of_inbox(self) -> bool:
        return self == Query()

    @property
    def non_ascii_terms(self) -> dict[str, str]:
        return {name: term for name, term in self.terms.items() if not term.isascii()}

    def criteria(self, *, ascii_only: bool = False) -> list[Argument]:
        criteria: list[Argument] = []
        criteria += ["UNSEEN"] * self.unseen + ["FLAGGED"] * self.flagged
        for key, day in (("SINCE", self.since), ("BEFORE", self.before)):
            if day:
                criteria += [key, imap_date(day)]
        for name, term in self.terms.items():
            if term.isascii() or not ascii_only:
                text = unicodedata.normalize("NFC", term).encode()
                criteria += ["OR", "SUBJECT", text, "BODY", text] if name == "text" else [name.upper(), text]
        return criteria


def contains(text: str, term: str) -> bool:
    return _comparable(term) in _comparable(text)


def _comparable(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
