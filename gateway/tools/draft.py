"""The `draft` tool."""

from gateway.mailbox.writing.drafts import save_draft
from gateway.mailbox.writing.request import Request
from gateway.tools.framing import Result
from gateway.tools.tool import WRITES, Call, Listing, Offer, Tool

_DESCRIPTION = (
    "Save a new message, reply or forward in Drafts for the person to review. Sends nothing. "
    "With draft_uid, replaces that draft and returns a new uid."
)


async def run(call: Call, arguments: Request) -> Result:
    saved = await save_draft(call.mailbox, call.author, arguments, call.record)
    return Result(
        {
            "drafted": True,
            "folder": saved.folder,
            "uid": saved.uid,
            "uidvalidity": saved.uidvalidity,
            "recipients": saved.recipients,
            **saved.derived,
            "message_id": saved.message_id,
            "warning": " ".join(saved.warnings),
        }
    )


def adapt_arguments(listing: Listing, offer: Offer) -> None:
    """List only the senders and the kinds of attachment that this caller has."""
    properties = listing["inputSchema"]["properties"]
    if not offer.other_senders:
        del properties["from"]
    attachments = properties["attachments"]
    attachments["description"] = (
        "Each {uid,index,folder} of other mail (no index: the whole message), {name,text} or {name,base64}"
    )
    del attachments["items"]["properties"]["uidvalidity"]  # taken, but not worth its room in the listing
    if offer.workspace:
        attachments["description"] += ", or a workspace {path}"
    else:
        del attachments["items"]["properties"]["path"]


TOOL = Tool("draft", _DESCRIPTION, Request, run, WRITES, adapt=adapt_arguments)
