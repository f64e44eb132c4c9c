"""SEARCH and SORT. A plain reply does not say whose it is, so keep to one search at a time in each open folder."""

from collections.abc import Sequence
from datetime import date

from gateway.content.pacing import paced
from gateway.errors import Code, GatewayError
from gateway.imap.encode import MONTHS, Argument, strings_in
from gateway.imap.habits import Habit
from gateway.imap.reply import Reply
from gateway.imap.responses import Response, Value, expand_set, number, pairs, word
from gateway.imap.session import Pending, Selection, Session

_MAX_MATCHES = 2_000_000


class SearchRefused(GatewayError):
    """The server will not run this search. A simpler one may work."""


def imap_date(day: date) -> str:
    return f"{day.day}-{MONTHS[day.month - 1]}-{day.year:04}"


def search(session: Session, criteria: Sequence[Argument], *, back_in: Selection | None = None) -> Pending[list[int]]:
    """The matching UIDs, ascending."""
    selection = back_in or session.selection
    charset = [] if all(text.isascii() for text in strings_in(criteria)) else ["CHARSET", "UTF-8"]
    first = _ask(session, "SEARCH", [*charset, *(criteria or ["ALL"])], back_in)

    async def read() -> list[int]:
        uids, reached = await first
        floor = 2**32
        while reached is not None and reached != 1:  # the server's limit stopped it, on its way down from the newest
            if not 0 < reached < floor:
                raise SearchRefused(Code.TOO_LARGE, "The IMAP server will not search so many messages. Narrow it.")
            floor = reached
            older, reached = await _ask(session, "SEARCH", [*charset, "UID", f"1:{floor - 1}", *criteria], selection)
            uids += older
        return sorted(set(uids))

    return Pending(read)


def sort_by_date(session: Session, criteria: Sequence[Argument]) -> Pending[list[int]]:
    """The matching UIDs, oldest Date header first; of two with the same, the lower UID first. Needs SORT."""
    answer = _ask(session, "SORT", [["DATE"], "UTF-8", *(criteria or ["ALL"])])

    async def read() -> list[int]:
        uids, reached = await answer
        if reached is not None:
            raise SearchRefused(Code.TOO_LARGE, "The IMAP server will not sort so many messages. Narrow the search.")
        return uids

    return Pending(read)


def _ask(
    session: Session, verb: str, arguments: Sequence[Argument], back_in: Selection | None = None
) -> Pending[tuple[list[int], int | None]]:
    """The UIDs in the server's order, and if its limit stopped it, the lowest UID that it reached."""
    selection = back_in or session.selection
    compact = f"E{verb}" in session.capabilities and Habit.ESEARCH_WITHOUT_UIDS not in session.habits
    options: list[Argument] = ["RETURN", ["ALL"]] if compact else []
    answer = session.send(f"UID {verb}", *options, *arguments, collect=(verb, "ESEARCH"), back_in=back_in)

    async def read() -> tuple[list[int], int | None]:
        reply = _accepted(await answer)
        uids, complete = await paced(sum(len(response.text) for response in reply.data), _parse, reply.data)
        if compact and not complete:
            session.habits.add(Habit.ESEARCH_WITHOUT_UIDS)
            return await _ask(session, verb, arguments, selection)
        if not complete:
            raise SearchRefused(Code.CONNECTION_FAILED, "The IMAP server counted matches, but did not name them.")
        return uids, limit[1] if (limit := reply.message_limit) else None

    return Pending(read)


def _accepted(reply: Reply) -> Reply:
    if reply.ok or (reply.throttled and not reply.server_fault):
        return reply.require("search")
    error = reply.refusal("search", Code.INVALID_ARGUMENT)
    raise SearchRefused(error.code, error.message, quoted=error.quoted)


def _parse(responses: list[Response]) -> tuple[list[int], bool]:
    """The UIDs, and whether they are as many as the server counted: iCloud may give COUNT and leave out ALL."""
    uids: list[int] = []
    counted = 0
    for response in responses:  # iCloud sends none when nothing matches
        if response.kind == "ESEARCH":
            data: list[Value] = [
                value for value in response.values if isinstance(value, bytes) and word(value) != "UID"
            ]
            results = pairs(data)
            uids += expand_set(results.get("ALL"), _MAX_MATCHES - len(uids))
            counted = max(counted, number(results.get("COUNT")), "MIN" in results or "MAX" in results)
        else:
            uids += filter(None, map(number, response.text.partition(b"(")[0].split()))
    return uids, len(uids) >= min(counted, _MAX_MATCHES)
