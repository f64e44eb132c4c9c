"""Signs that a message is not what it seems. A warning never repeats what the sender wrote."""

import re
import unicodedata

from gateway.content.body import Body, Remark
from gateway.content.dates import clock_time
from gateway.content.headers import Headers
from gateway.content.links import ADDRESS

_COMMENT_OR_STRING = re.compile(r'\([^()]*+\)|"[^"]*+"')
_MAX_RESULTS = 20
_DMARC_FAILED = re.compile(r"(?:^|;)\s*+dmarc\s*+=\s*+fail\b", re.IGNORECASE)
_REMARKS = {
    Remark.FORMS_DISAGREE: "The plain text and the HTML disagree. This is the HTML, which is what a person sees.",
    Remark.ONLY_PLAIN_HAS_TEXT: "The HTML shows next to no text. This is the plain text, which a person may never see.",
    Remark.STYLES_UNCHECKED: "The HTML has styles that could not be checked: some of this text may be hidden.",
}


def header_warnings(headers: Headers) -> list[str]:
    warnings = []
    senders = headers.people("from")
    domains = [_domain(address) for _, address in senders if "@" in address]
    reply_domains = [_domain(address) for _, address in headers.people("reply-to") if "@" in address]
    if domains and any(not _related(domain, domains[0]) for domain in reply_domains):
        warnings.append("Reply-To is in another domain than From: a reply would go there.")
    if any(_poses(name, address) for name, address in senders):
        warnings.append("The sender's display name poses as another address than the real one.")
    if not headers.date() and clock_time(headers.text("date")[:100]):
        warnings.append("The date is by the sender's clock: its time zone is missing or ambiguous.")
    # iCloud writes one for each check. A sender can add more, but gains nothing by claiming a failure.
    results = headers.all("authentication-results")[:_MAX_RESULTS]
    if any(_DMARC_FAILED.search(_COMMENT_OR_STRING.sub("", each)) for each in results):
        warnings.append("DMARC failed: the From address may be forged.")
    return warnings


def remark_warnings(body: Body) -> list[str]:
    return [_REMARKS[remark] for remark in body.remarks if remark in _REMARKS]


def hidden_text_warning(characters: int) -> str:
    return f"{characters} characters of hidden text were dropped."


def _domain(address: str) -> str:
    return address.rpartition("@")[2].lower()


def _related(one: str, other: str) -> bool:
    return one == other or one.endswith(f".{other}") or other.endswith(f".{one}")


def _poses(name: str, address: str) -> bool:
    shown = "".join(char for char in unicodedata.normalize("NFKC", name) if unicodedata.category(char) != "Cf")
    return any(found.lower() != address.lower() for found in ADDRESS.findall(shown))
