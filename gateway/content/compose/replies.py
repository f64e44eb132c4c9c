"""What a reply or a forward takes from the original's headers."""

import re
from collections.abc import Sequence

from gateway.address import Address, parse_address
from gateway.content.compose.outgoing_headers import distinct
from gateway.content.headers import Headers
from gateway.errors import Code, GatewayError

_MAX_REFERENCES = 20
_COUNT = r"(?:\[\d+\]|\(\d+\)|\^\d+)?\s*+[:：]\s*+"
_REPLY_PREFIXES = re.compile(rf"(?:(?:re|aw|antw|sv|odp|res|rif|ynt|回复|回覆|答复){_COUNT}|re\s+:\s*+)*+", re.I)
_FORWARD_PREFIXES = re.compile(rf"(?:(?:fwd?|wg|tr|rv|enc|转发|轉寄){_COUNT})*+", re.I)


def addresses_in(headers: Headers, field: str, instead: str) -> tuple[Address, ...]:
    """A field's people under the strict grammar. `instead` names the argument that would replace them."""
    addresses = []
    for name, written in headers.people(field):
        try:
            address = parse_address(written)
        except ValueError:
            raise GatewayError(
                Code.INVALID_ARGUMENT,
                f"The message's {field} field holds an address that the gateway does not write to. Give {instead}.",
                quoted=written or name,
                redact=False,
            ) from None
        addresses.append(Address(address.local, address.domain, name))
    return tuple(addresses)


def answered_to(original: Headers, own: Sequence[Address]) -> tuple[Address, ...]:
    """Where a reply goes: Reply-To, else From. If that is oneself, to those whom the original went to."""
    authors = addresses_in(original, "Reply-To", "`to`") or addresses_in(original, "From", "`to`")
    if authors and not distinct(authors, own):
        return distinct(addresses_in(original, "To", "`to`"), own) or authors
    return distinct(authors, own)


def everyone_else(original: Headers) -> tuple[Address, ...]:
    instead = "`to` and `cc` instead of `reply_all`"
    return addresses_in(original, "To", instead) + addresses_in(original, "Cc", instead)


def is_redirected(original: Headers, own: Sequence[Address]) -> bool:
    """Whether Reply-To names someone other than the sender and oneself."""
    expected = {written.lower() for _, written in original.people("From")} | {address.key for address in own}
    return any(written.lower() not in expected for _, written in original.people("Reply-To"))


def reply_subject(subject: str) -> str:
    return f"Re: {_REPLY_PREFIXES.sub('', subject, count=1)}".strip()


def forward_subject(subject: str) -> str:
    return f"Fwd: {_FORWARD_PREFIXES.sub('', subject, count=1)}".strip()


def references(original: Headers) -> tuple[str, ...]:
    """The thread up to the original. A long one keeps its root and its latest."""
    earlier = original.message_ids("References") or original.message_ids("In-Reply-To")[:1]
    chain = list(dict.fromkeys(earlier + original.message_ids("Message-ID")[:1]))
    return (*chain[:1], *chain[1:][1 - _MAX_REFERENCES :])
