from pydantic import Field

from gateway.mailbox.call import Call
from gateway.mailbox.writing.deliver import send
from gateway.tools.arguments import Line
from gateway.tools.framing import Result
from gateway.tools.message_arguments import MessageArguments, describe_attachments
from gateway.tools.tool import DESTROYS, Listing, Offer, Tool

_DESCRIPTION = (
    "Send a new message, reply, forward or saved draft now, to allowed recipients only. Cannot be undone. "
    "A repeat within 10 minutes is not sent again. Never retry after SEND_OUTCOME_UNKNOWN."
)
_TURNED_OFF = "Sending is turned off, so this refuses. Use draft."


class Send(MessageArguments):
    idempotency_key: Line = Field("", description="A new key sends again; a used one never does")


async def run(call: Call, arguments: Send) -> Result:
    receipt = await send(call, arguments.request(), arguments.idempotency_key.strip())
    return Result(
        {
            "sent": True,
            "recipients": receipt.recipients,
            "message_id": receipt.message_id,
            "sent_folder": receipt.sent_folder,
            "duplicate": receipt.duplicate,
            "warning": " ".join(receipt.warnings),
        }
    )


def _adapt(listing: Listing, offer: Offer) -> None:
    describe_attachments(listing, offer)
    if not offer.rights.allow_send:
        listing["description"] = _TURNED_OFF


TOOL = Tool("send", _DESCRIPTION, Send, run, DESTROYS | {"openWorldHint": True}, adapt=_adapt)
