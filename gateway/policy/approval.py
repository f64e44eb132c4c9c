"""Whether a message may be drafted or sent. No I/O.

Rules:
- Every recipient is judged, however it got there: typed, derived from another message, or found in a saved draft.
- `approve` trusts neither its caller nor the composer. It judges the outgoing again, and reads the final bytes with a
  parser that did not write them. The envelope is the list that it judged.
"""

from collections.abc import Sequence
from email.parser import HeaderParser
from email.utils import getaddresses

from gateway.address import Address, addr_spec
from gateway.approved import Approved
from gateway.content.compose.outgoing_headers import OutgoingHeaders, distinct
from gateway.errors import Code, GatewayError
from gateway.settings.model import Rights

_USE_A_DRAFT = "Use `draft` instead: the person can review the draft and send it from their mail program."
_MAX_DRAFT_RECIPIENTS = 500
_NEVER_DELIVERED = ("bcc", "sender", "resent-", "apparently-to")


def require_sending(rights: Rights) -> None:
    if not rights.allow_send:
        raise GatewayError(Code.NOT_ALLOWED, f"Sending is off (--allow-send). {_USE_A_DRAFT}")


def check_sender(sender: Address, rights: Rights, user: str) -> None:
    if not rights.from_allow.allows(sender, user):
        message = "This login may not write as the address below (--from-allow). Ask the person to correct the sender."
        raise GatewayError(Code.NOT_ALLOWED, message, quoted=sender.bare, redact=False, step="policy")


def check_reply_to(reply_to: Sequence[Address], sender: Address, rights: Rights) -> None:
    """Refuse a Reply-To outside --send-allow, since answers would carry the quoted mail there."""
    if refused := outside_allow_list(distinct(reply_to, [sender]), rights):
        raise _refusal("`reply_to` must be the sender or within --send-allow. Leave it out or empty.", refused)


def check_additions(before: Sequence[Address], outgoing: OutgoingHeaders, rights: Rights) -> None:
    """Refuse new recipients outside --send-allow in a draft that the person began, and might send without a look."""
    if refused := outside_allow_list(distinct(outgoing.recipients, before), rights):
        message = (
            "This draft was begun in another mail program, so no recipient outside --send-allow may be added to it. "
            "Ask the person to add them, or write a new draft."
        )
        raise _refusal(message, refused)


def check_draft_size(outgoing: OutgoingHeaders, rights: Rights) -> None:
    if len(outgoing.recipients) > (limit := max(_MAX_DRAFT_RECIPIENTS, rights.max_recipients)):
        raise GatewayError(Code.RECIPIENT_LIMIT_EXCEEDED, f"A draft takes {limit} recipients at most. Name fewer.")


def check_send(outgoing: OutgoingHeaders, rights: Rights, user: str) -> None:
    require_sending(rights)
    check_sender(outgoing.sender, rights, user)
    recipients = outgoing.recipients
    if len(recipients) > rights.max_recipients:
        raise GatewayError(
            Code.RECIPIENT_LIMIT_EXCEEDED,
            f"The message has {len(recipients)} recipients, and the limit is {rights.max_recipients} "
            f"(--max-recipients). Nothing was sent. {_USE_A_DRAFT}",
        )
    if refused := outside_allow_list(recipients, rights):
        raise _refusal(f"The recipients below are outside --send-allow, so nothing was sent. {_USE_A_DRAFT}", refused)
    check_reply_to(outgoing.reply_to, outgoing.sender, rights)


def approve(outgoing: OutgoingHeaders, data: bytes, rights: Rights, user: str) -> Approved:
    check_send(outgoing, rights, user)
    if not outgoing.recipients:
        raise no_recipient()
    if not _headers_agree(outgoing, data):
        raise GatewayError(Code.INTERNAL, "The composed message differs from what was approved. Nothing was sent.")
    return Approved(outgoing.sender.bare, tuple(address.bare for address in outgoing.recipients), data)


def no_recipient() -> GatewayError:
    return GatewayError(Code.INVALID_ARGUMENT, "The message has no recipient. Give `to`.")


def outside_allow_list(addresses: Sequence[Address], rights: Rights) -> list[str]:
    return [address.bare for address in addresses if not rights.send_allow.allows(address)]


def _headers_agree(outgoing: OutgoingHeaders, data: bytes) -> bool:
    """Whether the message's headers name exactly the approved addresses, each field once."""
    block = data[: data.find(b"\r\n\r\n")].decode(errors="replace")
    if not block.count("\r\n") == block.count("\r") == block.count("\n"):
        return False
    parsed = HeaderParser().parsestr(block)
    names = [name.lower() for name, _ in parsed.items()]
    # A line that is no field ends the parser's headers early, and would hide those after it.
    if (
        parsed.get_payload()
        or len(set(names)) != len(names)
        or any(name.startswith(_NEVER_DELIVERED) for name in names)
    ):
        return False
    approved = {"from": (outgoing.sender,), "to": outgoing.to, "cc": outgoing.cc, "reply-to": outgoing.reply_to}
    return all(
        [found for _, found in getaddresses([parsed.get(name, "").replace("\r\n", "")]) if found]
        == [addr_spec(address.bare) for address in addresses]
        for name, addresses in approved.items()
    )


def _refusal(message: str, addresses: list[str]) -> GatewayError:
    return GatewayError(
        Code.NOT_ALLOWED, message, quoted="\n".join(addresses), redact=False, step="policy", refused=addresses
    )
