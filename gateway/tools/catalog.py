"""The tools, and which of them a caller is offered."""

from functools import lru_cache
from typing import Any

from gateway.tools import delete, draft, list_folders, organize, read_attachment, read_message, search, send
from gateway.tools.tool import Listing, Offer, Tool

TOOLS: dict[str, Tool[Any]] = {
    module.TOOL.name: module.TOOL
    for module in (list_folders, search, read_message, read_attachment, draft, send, organize, delete)
}


def why_withheld(tool: Tool[Any], offer: Offer) -> str:
    if offer.read_only and not tool.annotations["readOnlyHint"]:
        return "This gateway is read-only (--read-only)."
    return tool.withheld(offer)


@lru_cache(maxsize=64)
def listings(offer: Offer) -> list[Listing]:
    return [tool.listing(offer) for tool in TOOLS.values() if not why_withheld(tool, offer)]
