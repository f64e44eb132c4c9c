"""The `organize` tool."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gateway.arguments import MAX_UIDS, MAX_UIDS_IN_RANGES, Arguments, Line, Lines, Uid, UidRanges, as_list
from gateway.errors import Code, GatewayError
from gateway.imap.encode import uid_sets
from gateway.mailbox.search.every import every_match
from gateway.mailbox.search.query import EVERYWHERE, Query
from gateway.mailbox.search.resolve import resolve, with_folder
from gateway.mailbox.search.syntax import parse_query
from gateway.mailbox.tidying import folders, messages
from gateway.settings.values import AnyCase
from gateway.tools.framing import Result, to_json
from gateway.tools.search import asker, other_gaps
from gateway.tools.tool import DESTROYS, Call, Tool

_MAX_FLAGS = 4  # each may need an undo entry of its own
_LONG_UNDO = 50  # UIDs, past which they are written as ranges
_SYSTEM_FLAGS = {
    "seen": "\\Seen",
    "read": "\\Seen",
    "flagged": "\\Flagged",
    "starred": "\\Flagged",
    "answered": "\\Answered",
}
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
    return (
        given.split(",", _MAX_FLAGS)
        if isinstance(given, str) and not given.lstrip().startswith("[")
        else as_list(given)
    )


Flags = Annotated[list[Annotated[str, AfterValidator(_flag)]], Field(max_length=_MAX_FLAGS), BeforeValidator(_split)]


class Organize(Arguments):
    action: Annotated[Literal["move", "copy", "archive", "trash", "flag", "create_folder", "rename_folder"], AnyCase]
    folder: Line = ""
    uids: UidRanges = Field([], description='Or ranges: "3:70,92"')
    uidvalidity: Uid | None = None
    query: Lines = Field("", description="As in search, in one folder (default INBOX). Instead of uids")
    expect: int | None = Field(
        None, ge=0, le=MAX_UIDS_IN_RANGES, description="With query: the total that search gives in that folder"
    )
    destination: Line = Field("", description="Target folder, or new name")
    add: Flags = Field([], description="seen, flagged, answered or a keyword")
    remove: Flags = Field([])

    @model_validator(mode="after")
    def _fits_the_action(self) -> Self:
        given = {name for name, value in self if value} - {"action"}
        needs = _NEEDS[self.action]
        if self.query and needs >= _MESSAGES:
            given = given - {"uidvalidity"} | ({"expect"} if self.expect is not None else set())
            needs = needs - _MESSAGES | {"query", "expect"}
        if missing := needs - given:
            source = ", the `total` of a search with this query and folder" * (missing == {"expect"})
            raise ValueError(f"{self.action} needs {' and '.join(sorted(missing))}{source}")
        if extra := given - needs - _MAY_TAKE.get(self.action, set()) - {"folder"}:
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
    if arguments.action == "create_folder":
        return Result({"created": await folders.create(call.mailbox, arguments.destination or arguments.folder)})
    if arguments.action == "rename_folder":
        old, new = await folders.rename(call.mailbox, arguments.folder, arguments.destination)
        undo = [{"action": "rename_folder", "folder": new, "destination": old}]
        return Result({"renamed": new, "undo": _in_this_account(call, undo)})
    if arguments.query:
        selection = await _matches(call, arguments)
    else:
        selection = messages.Selection(arguments.folder, arguments.uidvalidity or 0, arguments.uids, call.record)
    if not selection.uids:
        outcome = messages.Outcome()
    elif arguments.action == "flag":
        outcome = await messages.flag(call.mailbox, selection, arguments.add, arguments.remove)
    elif arguments.action == "copy":
        outcome = await messages.copy(call.mailbox, selection, arguments.destination)
    else:
        outcome = await messages.move(call.mailbox, selection, arguments.destination, role=arguments.action)
    return _result(call, outcome, counted=bool(arguments.query) or len(selection.uids) > MAX_UIDS)


async def _matches(call: Call, arguments: Organize) -> messages.Selection:
    """Every match of the query. Raises unless the search was complete, and found as many as expected."""
    who = asker(call)
    query = Query(arguments.folder, tuple(parse_query(arguments.query, who)), own=who.own)
    query = query if query.folder else with_folder(query, "INBOX")
    call.record.folder = query.folder
    if query.folder == EVERYWHERE:
        raise _unchanged(Code.INVALID_ARGUMENT, "organize acts in one folder at a time: name it in `folder`.")
    resolved = await resolve(call.mailbox, query)
    uids: list[int] = []
    tally = await every_match(call.mailbox, resolved.query, arguments.uidvalidity, (), lambda hit: uids.append(hit.uid))
    if gaps := tally.skipped + await other_gaps(call, resolved, tally.searched, found_any=True):
        advice = "The search was incomplete, for the reason below. Narrow the query, or give uids."
        raise _unchanged(Code.INVALID_ARGUMENT, advice, quoted=" ".join(gaps))
    if len(uids) != arguments.expect:
        advice = f"If those are meant, pass expect={len(uids)}." if 0 < len(uids) <= MAX_UIDS_IN_RANGES else ""
        found = f"{len(uids)} messages match in this one folder, not {arguments.expect}."
        raise _unchanged(Code.INVALID_ARGUMENT, f"{found} {advice or 'Change the query.'}")
    folder = tally.searched.folders[0]
    return messages.Selection(folder.name, folder.uidvalidity, uids, call.record)


def _result(call: Call, outcome: messages.Outcome, *, counted: bool) -> Result:
    undo = [entry | {"uids": _short(entry["uids"])} for entry in _in_this_account(call, outcome.undo)]
    if len(to_json(undo)) > messages.ROOM_FOR_UNDO:
        undo, outcome.warning = [], f"{outcome.warning} The undo is too long to give.".strip()
    if counted:
        done: dict[str, Any] = {"count": len(outcome.done), "missing": _short(outcome.missing[:MAX_UIDS])}
        done["missing_count"] = len(outcome.missing) or None
    else:
        done = {"done": outcome.done, "missing": outcome.missing}
    return Result(done | {"undo": undo, "warning": outcome.warning})


def _short(uids: Collection[int]) -> list[int] | str:
    return _ranges(uids) if len(uids) > _LONG_UNDO else list(uids)


def _ranges(uids: Collection[int]) -> str:
    return ",".join(uid_sets(uids))


def _unchanged(code: Code, reason: str, quoted: str = "") -> GatewayError:
    return GatewayError(code, f"Nothing was changed. {reason}", quoted=quoted, redact=False)


def _in_this_account(call: Call, undo: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add the account to each undo entry, which would otherwise act on the default one."""
    several = len(call.principal.accounts) > 1
    return [entry | {"account": call.login.account} for entry in undo] if several else undo


TOOL = Tool(
    "organize",
    "Act on uids (uidvalidity required), a query's matches, or a folder. Each `undo` entry is a call that reverses it.",
    Organize,
    run,
    DESTROYS,
    withheld=lambda offer: (
        "" if offer.rights.allow_organize else "organize is off. The admin can set --allow-organize."
    ),
)
