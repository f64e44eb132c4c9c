"""The `organize` tool."""

import re
from dataclasses import asdict
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.arguments import Arguments, Line, Uid, Uids, as_list
from gateway.mailbox.tidying import folders, messages
from gateway.settings.values import AnyCase
from gateway.tools.framing import Result
from gateway.tools.tool import DESTROYS, Call, Tool

MAX_UIDS = 1000
_MAX_FLAGS = 4  # each may need an undo entry of its own, with up to MAX_UIDS in it
_SYSTEM_FLAGS = {"seen": "\\Seen", "read": "\\Seen", "flagged": "\\Flagged", "answered": "\\Answered"}
_KEYWORD = re.compile(r"[^\\\x00-\x1f\x7f]{1,225}")  # a Gmail label; other servers allow less
_MESSAGES = {"uids", "uidvalidity"}
_NEEDS = {
    "move": _MESSAGES | {"destination"},
    "copy": _MESSAGES | {"destination"},
    "archive": _MESSAGES,
    "trash": _MESSAGES,
    "flag": _MESSAGES,
    "create_folder": set(),
    "rename_folder": {"folder", "destination"},
}
_MAY_TAKE = {"flag": {"add", "remove"}, "create_folder": {"destination"}}


def _flag(name: str) -> str:
    word = name.strip().removeprefix("\\").lower()
    if word in _SYSTEM_FLAGS:
        return _SYSTEM_FLAGS[word]
    if word == "deleted":
        raise ValueError("the deleted flag cannot be changed; use the trash action")
    if word in ("unseen", "unread"):
        raise ValueError("to mark as unread, remove seen")
    if not _KEYWORD.fullmatch(name.strip()):
        raise ValueError("use seen, flagged, answered, a keyword or a Gmail label")
    return name.strip()


def _split(given: Any) -> Any:
    return given.split(",") if isinstance(given, str) and not given.lstrip().startswith("[") else as_list(given)


Flags = Annotated[list[Annotated[str, AfterValidator(_flag)]], BeforeValidator(_split)]


class Organize(Arguments):
    action: Annotated[Literal["move", "copy", "archive", "trash", "flag", "create_folder", "rename_folder"], AnyCase]
    folder: Line = ""
    uids: Uids = Field([], max_length=MAX_UIDS)
    uidvalidity: Uid | None = None
    destination: Line = Field("", description="Target folder, or new name")
    add: Flags = Field([], description="seen, flagged, answered or a keyword")
    remove: Flags = Field([])

    @model_validator(mode="after")
    def _fits_the_action(self) -> Self:
        given = {name for name, value in self if value} - {"action"}
        if missing := _NEEDS[self.action] - given:
            raise ValueError(f"{self.action} needs {' and '.join(sorted(missing))}")
        if extra := given - _NEEDS[self.action] - _MAY_TAKE.get(self.action, set()) - {"folder"}:
            raise ValueError(f"{self.action} takes no {' or '.join(sorted(extra))}")
        if self.action == "create_folder" and self.folder.upper() not in ("", "INBOX") and self.destination:
            raise ValueError("create_folder takes the whole new name in destination, such as Projects/2027")
        flags = [name.upper() for name in (*self.add, *self.remove)]
        if self.action == "flag" and not 0 < len(set(flags)) == len(flags) <= _MAX_FLAGS:
            raise ValueError(f"flag needs 1 to {_MAX_FLAGS} different flags in add and remove")
        return self

    @property
    def writes(self) -> bool:
        return True


async def run(call: Call, arguments: Organize) -> Result:
    selection = messages.Selection(arguments.folder, arguments.uidvalidity or 0, arguments.uids, call.record)
    match arguments.action:
        case "create_folder":
            return Result({"created": await folders.create(call.mailbox, arguments.destination or arguments.folder)})
        case "rename_folder":
            old, new = await folders.rename(call.mailbox, arguments.folder, arguments.destination)
            undo = [{"action": "rename_folder", "folder": new, "destination": old}]
            return Result({"renamed": new, "undo": _in_this_account(call, undo)})
        case "flag":
            outcome = await messages.flag(call.mailbox, selection, arguments.add, arguments.remove)
        case "copy":
            outcome = await messages.copy(call.mailbox, selection, arguments.destination)
        case _:
            outcome = await messages.move(call.mailbox, selection, arguments.destination, role=arguments.action)
    return Result(asdict(outcome) | {"undo": _in_this_account(call, outcome.undo)})


def _in_this_account(call: Call, undo: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add the account to each undo entry, which would otherwise act on the default one."""
    several = len(call.principal.accounts) > 1
    return [entry | {"account": call.login.account} for entry in undo] if several else undo


TOOL = Tool(
    "organize",
    "Act on up to 1000 uids (uidvalidity required), or on a folder. Each `undo` entry is a call that reverses it.",
    Organize,
    run,
    DESTROYS,
    withheld=lambda offer: (
        "" if offer.rights.allow_organize else "organize is off. The admin can set --allow-organize."
    ),
)
