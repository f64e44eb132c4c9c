"""The `send` tool."""

from pydantic import Field

from gateway.arguments import Line
from gateway.mailbox.writing.deliver import send
from gateway.mailbox.writing.request import Request
from gateway.tools.draft import adapt_arguments
from gateway.tools.framing import Result
from gateway.tools.tool import DESTROYS, Call, Listing, Offer, Tool

_DESCRIPTION = (
    "Send a new message, reply, forward or saved draft now, to allowed recipients only. "
    "Cannot be undone. There is no scheduled sending and no creating of meetings. "
    "A repeat within 10 minutes is not sent again. Never retry after SEND_OUTCOME_UNKNOWN."
)
_TURNED_OFF = "Sending is turned off, so this refuses. Use draft."


class Send(Request):
    idempotency_key: Line = Field("", description="A new key sends again; a used one never does")


async def run(call: Call, arguments: Send) -> Result:
    key = arguments.idempotency_key.strip()
    receipt = await send(
        call.submission, call.session, call.mailbox, call.author, arguments, key=key, ask=call.ask, record=call.record
    )
    return Result(
        {
            "sent": True,
            "recipients": receipt.recipients,
            **receipt.derived,
            "message_id": receipt.message_id,
            "sent_folder": receipt.sent_folder,
            "duplicate": receipt.duplicate,
            "warning": " ".join(receipt.warnings),
        }
    )


def _adapt(listing: Listing, offer: Offer) -> None:
    adapt_arguments(listing, offer)
    if not offer.rights.allow_send:
        listing["description"] = _TURNED_OFF


TOOL = Tool("send", _DESCRIPTION, Send, run, DESTROYS | {"openWorldHint": True}, adapt=_adapt)
