"""What a search asks for: a tree of conditions. The tool's plain arguments and its `query` both become one."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from gateway.address import Address
from gateway.mailbox.search.text import comparable

EVERYWHERE = "*"
ANYWHERE = "anywhere"  # as the name in `InFolder`: Trash and Junk too

AddressField: TypeAlias = Literal["from", "to", "cc"]
Field: TypeAlias = Literal["from", "to", "cc", "subject", "filename", "body"]
ALL_FIELDS: tuple[Field, ...] = ("subject", "from", "to", "cc", "filename", "body")


@dataclass(frozen=True)
class Phrase:
    """Text that stands in one of these fields, in any case and across line ends."""

    fields: tuple[Field, ...]
    text: str
    bare: bool = False
    """It is a word without quotes or an operator, which the closest messages may lack."""

    @cached_property
    def folded(self) -> str:
        return comparable(self.text)


@dataclass(frozen=True)
class Person:
    """One person in the field has all these words in their name or address, in any order."""

    field: AddressField
    text: str
    exact: bool = False
    """The text is a whole address, and must be that person's: `ann@example.org` is not `joann@example.org`."""

    @cached_property
    def words(self) -> list[str]:
        return [word for part in comparable(self.text).split() if (word := part.strip(',"<>'))] or [self.text]


@dataclass(frozen=True)
class Own:
    """The field holds one of the person's own addresses."""

    field: AddressField
    addresses: tuple[Address, ...]


@dataclass(frozen=True)
class Since:
    """The message's date, or with `arrival` its arrival, is this moment or later."""

    seconds: float
    arrival: bool = False


@dataclass(frozen=True)
class Larger:
    size: int


@dataclass(frozen=True)
class Flag:
    name: Literal["SEEN", "FLAGGED", "ANSWERED"]


@dataclass(frozen=True)
class Label:
    """A keyword or a Gmail label."""

    name: str


@dataclass(frozen=True)
class Trait:
    name: Literal["attachment", "invite", "bulk", "important"]


@dataclass(frozen=True)
class FiledAfter:
    uid: int


@dataclass(frozen=True)
class InFolder:
    """`resolve` turns it into `Among`, or on Gmail into `Label`."""

    name: str


@dataclass(frozen=True)
class Unanswered:
    """The last word of its thread: the person's own, or a direct mail to them. `resolve` turns it into `Among`."""

    own: bool


@dataclass(frozen=True)
class Among:
    """One of these messages: UIDs by folder, with None for a whole folder."""

    uids: Mapping[bytes, Collection[int] | None]

    def holds(self, folder: bytes, uid: int) -> bool:
        chosen = self.uids.get(folder, ())
        return chosen is None or uid in chosen


@dataclass(frozen=True)
class Not:
    condition: "Condition"


@dataclass(frozen=True)
class All:
    conditions: tuple["Condition", ...] = ()


@dataclass(frozen=True)
class Either:
    conditions: tuple["Condition", ...]


Term: TypeAlias = (
    Phrase | Person | Own | Since | Larger | Flag | Label | Trait | FiledAfter | InFolder | Unanswered | Among
)
Condition: TypeAlias = Term | Not | All | Either


@dataclass(frozen=True)
class Query:
    folder: str = "INBOX"
    conditions: tuple[Condition, ...] = ()
    """All must hold."""
    attachment_text: str = ""
    own: tuple[Address, ...] = ()
    """The person's own addresses."""
    also_in: frozenset[bytes] = frozenset()
    """The folders in Trash and Junk that a search of every folder covers too."""

    @cached_property
    def condition(self) -> Condition:
        return All(self.conditions)

    @cached_property
    def terms(self) -> list[Term]:
        return [term for term, _ in terms_of(self.condition)]

    @property
    def is_plain(self) -> bool:
        return not self.conditions and not self.attachment_text

    @cached_property
    def texts(self) -> list[str]:
        return [term.text for term in self.terms if isinstance(term, Phrase | Person)]

    @cached_property
    def wanted_phrases(self) -> list[Phrase]:
        """Those that a match may show in its body, and so in a snippet."""
        phrases = (term for term, wanted in terms_of(self.condition) if wanted and isinstance(term, Phrase))
        return [phrase for phrase in phrases if "body" in phrase.fields]

    @property
    def bare_words(self) -> list[Phrase]:
        words = (condition for condition in self.conditions if isinstance(condition, Phrase) and condition.bare)
        return list({word.folded: word for word in words}.values())

    @cached_property
    def needs_body(self) -> bool:
        return any(isinstance(term, Phrase) and "body" in term.fields for term in self.terms)

    @cached_property
    def needs_structure(self) -> bool:
        """Whether it asks about files, of which the server's search knows nothing."""
        return bool(self.attachment_text) or Trait("invite") in self.terms or self.needs_file_names

    @cached_property
    def needs_file_names(self) -> bool:
        return any(
            term == Trait("attachment") or (isinstance(term, Phrase) and term.fields == ("filename",))
            for term in self.terms
        )


def conjuncts(condition: Condition) -> Iterator[Condition]:
    """The conditions that must all hold, without the brackets around them."""
    if isinstance(condition, All):
        for each in condition.conditions:
            yield from conjuncts(each)
    else:
        yield condition


def terms_of(condition: Condition, wanted: bool = True) -> Iterator[tuple[Term, bool]]:
    """Each term, with False for one that is negated."""
    match condition:
        case Not(inner):
            yield from terms_of(inner, not wanted)
        case All(conditions) | Either(conditions):
            for each in conditions:
                yield from terms_of(each, wanted)
        case _:
            yield condition, wanted


def replace_terms(condition: Condition, replacement: Callable[[Term], Condition]) -> Condition:
    match condition:
        case Not(inner):
            return Not(replace_terms(inner, replacement))
        case All(conditions) | Either(conditions):
            return type(condition)(tuple(replace_terms(each, replacement) for each in conditions))
    return replacement(condition)


def evaluate(condition: Condition, judge: Callable[[Term], bool | None]) -> bool | None:
    """Whether the condition holds. None, from `judge` and in the result, means that it cannot be told yet."""
    match condition:
        case Not(inner):
            verdict = evaluate(inner, judge)
            return None if verdict is None else not verdict
        case All(conditions) | Either(conditions):
            decisive, unknown = isinstance(condition, Either), False
            for each in conditions:
                if (verdict := evaluate(each, judge)) is decisive:
                    return decisive
                unknown = unknown or verdict is None
            return None if unknown else not decisive
    return judge(condition)
