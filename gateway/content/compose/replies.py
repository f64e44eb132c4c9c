"""What a reply or a forward takes from the original's headers."""

import re
from collections.abc import Sequence

from gateway.accounts.login import is_own
from gateway.address import Address, parse_address
from gateway.content.compose.outgoing_headers import distinct
from gateway.content.headers import Headers
from gateway.errors import Code, GatewayError

_MAX_REFERENCES = 20
_NOBODY = re.compile(r"undisclosed|unlisted|recipient.list", re.I)  # what stands in To when all got it by Bcc
_NEEDLESS_QUOTES = re.compile(r'^"([\w.+-]+)"@', re.ASCII)
# Where mail says whom it was written to, likeliest first. A follow-up to one's own mail keeps its From.
_ADDRESSEE_FIELDS = ("To", "Cc", "X-Original-To", "Envelope-To", "Delivered-To", "From")
_COUNT = r"(?:\[\d+\]|\(\d+\)|\^\d+)?\s*+[:：]\s*+"
_REPLY_PREFIXES = re.compile(rf"(?:(?:re|aw|antw|sv|odp|res|rif|ynt|回复|回覆|答复){_COUNT}|re\s+:\s*+)*+", re.I)
_FORWARD_PREFIXES = re.compile(rf"(?:(?:fwd?|wg|tr|rv|enc|转发|轉寄){_COUNT})*+", re.I)


def addresses_in(headers: Headers, field: str, instead: str, *, skip_names: bool = False) -> tuple[Address, ...]:
    """Parse a field's addresses for writing to. One that cannot be is an error, which advises giving `instead`.

    A placeholder such as `"Undisclosed Recipients" <>` is passed over; with `skip_names`, any name with no address.
    """
    addresses = []
    for name, written in headers.people(field):
        try:
            address = parse_address(_NEEDLESS_QUOTES.sub(r"\1@", written))
        except ValueError:
            if _NOBODY.search(written or name) or (skip_names and "@" not in written):
                continue
            raise GatewayError(
                Code.INVALID_ARGUMENT,
                f"The message's {field} field holds an address that the gateway does not write to. Give {instead}.",
                quoted=written or name,
                redact=False,
            ) from None
        addresses.append(Address(address.local, address.domain, name))
    return tuple(addresses)


def without_own(addresses: Sequence[Address], own: Sequence[Address]) -> tuple[Address, ...]:
    return distinct([address for address in addresses if not is_own(address.bare, own)])


def addressee(original: Headers, own: Sequence[Address]) -> Address | None:
    """Which of `own` the original was written to. If one field names several, the first of them in `own`."""
    for field in _ADDRESSEE_FIELDS:
        written = [address for _, address in original.people(field)]
        if found := next((one for one in own if any(is_own(address, [one]) for address in written)), None):
            return found
    return None


def is_addressed_to(original: Headers, sender: Address) -> bool:
    return any(is_own(written, [sender]) for field in ("To", "Cc", "From") for _, written in original.people(field))


def answered_to(original: Headers, own: Sequence[Address]) -> tuple[Address, ...]:
    """Where a reply goes: Reply-To, else From. If that is oneself, to those whom the original went to."""
    authors = addresses_in(original, "Reply-To", "`to`", skip_names=True) or addresses_in(original, "From", "`to`")
    if authors and not without_own(authors, own):
        return without_own(addresses_in(original, "To", "`to`", skip_names=True), own) or authors
    return without_own(authors, own)


def everyone_else(original: Headers, own: Sequence[Address]) -> tuple[tuple[Address, ...], list[str]]:
    """The others in To and Cc, for a reply to all; and a warning for each kind that was left out."""
    instead = "`to` and `cc` instead of `reply_all`"
    listed = [address for field in ("To", "Cc") for address in addresses_in(original, field, instead, skip_names=True)]
    others, warnings = without_own(listed, own), []
    # The receiving server writes the topmost Delivered-To. It names an alias that the gateway was not told of.
    delivered_to = "" if original.raw("List-Id") else original.text("Delivered-To").strip("<>").lower()
    if any(address.key == delivered_to for address in others):
        others = tuple(address for address in others if address.key != delivered_to)
        warnings.append(f"{delivered_to} was left out, as its mail is delivered to this mailbox.")
    people = (person for field in ("To", "Cc") for person in original.people(field))
    if count := sum("@" not in written and not _NOBODY.search(name + written) for name, written in people):
        warnings.append(f"{count} of the original's recipients had no address, and were left out.")
    return others, warnings


def is_redirected(original: Headers, own: Sequence[Address]) -> bool:
    """Whether Reply-To names someone other than the sender and oneself."""
    senders = {written.lower() for _, written in original.people("From")}
    named = (written for _, written in original.people("Reply-To") if "@" in written)
    return any(written.lower() not in senders and not is_own(written, own) for written in named)


def reply_subject(subject: str) -> str:
    return f"Re: {_REPLY_PREFIXES.sub('', subject, count=1)}".strip()


def forward_subject(subject: str) -> str:
    return f"Fwd: {_FORWARD_PREFIXES.sub('', subject, count=1)}".strip()


def references(original: Headers) -> tuple[str, ...]:
    """The thread up to the original. A long one keeps its root and its latest."""
    earlier = original.message_ids("References") or original.message_ids("In-Reply-To")[:1]
    chain = list(dict.fromkeys(earlier + original.message_ids("Message-ID")[:1]))
    return (*chain[:1], *chain[1:][1 - _MAX_REFERENCES :])
