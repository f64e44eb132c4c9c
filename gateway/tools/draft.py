"""The `draft` tool."""

from pydantic import Field

from gateway.errors import GatewayError
from gateway.mailbox.writing.drafts import Saved, save_draft
from gateway.mailbox.writing.request import Request
from gateway.state.links import Link, Links, require_links
from gateway.tools.framing import Result
from gateway.tools.tool import WRITES, Call, Listing, Offer, Tool

_DESCRIPTION = (
    "Save a new message, reply or forward in Drafts for the person to review. Sends nothing. "
    "With draft_uid, replaces that draft and returns a new uid."
)


class Draft(Request):
    upload: bool = Field(False, description="Get a URL where the person, or PUT ?name=, adds files")

    @property
    def is_empty(self) -> bool:
        return super().is_empty and not self.upload


async def run(call: Call, arguments: Draft) -> Result:
    links = require_links(call.links) if arguments.upload else None
    saved = await save_draft(call.mailbox, call.author, arguments, call.record)
    upload = await _upload_link(call, links, saved) if links else {}
    return Result(
        {
            "drafted": True,
            "folder": saved.folder,
            "uid": saved.uid,
            "uidvalidity": saved.uidvalidity,
            "recipients": saved.recipients,
            **saved.derived,
            **upload,
            "message_id": saved.message_id,
            "warning": " ".join(saved.warnings + saved.unsendable),
        }
    )


async def _upload_link(call: Call, links: Links, saved: Saved) -> dict[str, str]:
    """The fields of an upload link. The draft is already saved, so a failure is only a warning."""
    if not (saved.uid and saved.uidvalidity):
        return {}
    link = Link("upload", call.principal.ticket(), saved.folder, saved.uidvalidity, saved.uid)
    try:
        url, expires = await links.issue(call.principal.user, link)
    except GatewayError as error:
        saved.warnings.append(f"There is no upload link. {error.message} Give draft_uid then, as this draft is saved.")
        return {}
    call.record.action = "link"
    return {"upload_url": url, "expires": expires, "note": "Each upload gives the draft a new uid."}


def adapt_arguments(listing: Listing, offer: Offer) -> None:
    """List only the senders and the kinds of attachment that this caller has."""
    properties = listing["inputSchema"]["properties"]
    if not offer.other_senders:
        del properties["from"]
    if not offer.file_links:
        properties.pop("upload", None)
    attachments = properties["attachments"]
    attachments["description"] = (
        "Each {uid,index,folder} of other mail (no index: the whole message), {name,text} or {name,base64}"
    )
    del attachments["items"]["properties"]["uidvalidity"]  # taken, but not worth its room in the listing
    if offer.workspace:
        attachments["description"] += ", or a workspace {path}"
    else:
        del attachments["items"]["properties"]["path"]


TOOL = Tool("draft", _DESCRIPTION, Draft, run, WRITES, adapt=adapt_arguments)
