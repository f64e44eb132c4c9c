"""The tools, and which of them a caller is offered."""

from functools import lru_cache
from typing import Any

from gateway.accounts.principal import READ, Principal
from gateway.arguments import Arguments
from gateway.mailbox.writing.request import Request
from gateway.tools import delete, draft, list_folders, organize, read_attachment, read_message, search, send
from gateway.tools.tool import Listing, Offer, Tool

TOOLS: dict[str, Tool[Any]] = {
    module.TOOL.name: module.TOOL
    for module in (list_folders, search, read_message, read_attachment, draft, send, organize, delete)
}
_NOT_GRANTED = "This sign-in was not granted {}. The person can sign in again and tick it, if the admin offers it."


def why_withheld(tool: Tool[Any], offer: Offer) -> str:
    """Why a caller is neither shown this tool nor may run it, or ''."""
    if (scope := READ if tool.annotations["readOnlyHint"] else f"mail:{tool.name}") not in offer.scopes:
        return _NOT_GRANTED.format(scope)
    if offer.read_only and not tool.annotations["readOnlyHint"]:
        return "This gateway is read-only (--read-only)."
    return tool.withheld(offer)


def beyond_scopes(arguments: Arguments, principal: Principal) -> str:
    """Why these arguments need more than the person granted, though the tool does not, or ''."""
    if arguments.writes and principal.scopes <= {READ}:
        return _NOT_GRANTED.format("the right to change anything")
    if READ not in principal.scopes and _reads_mail(arguments):
        return _NOT_GRANTED.format(f"{READ}, which is needed to use or search mail that is in the mailbox")
    return ""


def _reads_mail(arguments: Arguments) -> bool:
    """Whether a writing tool would copy mail or search it. A count of matches tells, word by word, what mail says."""
    if isinstance(arguments, Request):
        return any((arguments.original_uid, arguments.draft_uid, *(file.uid for file in arguments.attachments or ())))
    return isinstance(arguments, organize.Organize) and bool(arguments.query)


@lru_cache(maxsize=64)
def listings(offer: Offer) -> list[Listing]:
    return [tool.listing(offer) for tool in TOOLS.values() if not why_withheld(tool, offer)]
