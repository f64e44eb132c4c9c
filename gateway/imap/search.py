"""SEARCH and SORT. A plain reply does not say whose it is, so keep to one search at a time in each open folder."""

from collections.abc import Sequence
from datetime import date

from gateway.content.pacing import paced
from gateway.errors import Code, GatewayError
from gateway.imap.encode import MONTHS, Argument
from gateway.imap.responses import Response, expand_set, number, pairs, word
from gateway.imap.session import Pending, Reply, Session

_MAX_MATCHES = 2_000_000


class SearchRefused(GatewayError):
    """The server will not run this search. A simpler one may work."""


def imap_date(day: date) -> str:
    return f"{day.day}-{MONTHS[day.month - 1]}-{day.year:04}"


def search(session: Session, criteria: Sequence[Argument]) -> Pending[list[int]]:
    """The matching UIDs, ascending."""
    options: list[Argument] = ["RETURN", ["ALL"]] if "ESEARCH" in session.capabilities else []
    if not _is_ascii(criteria):
        options += ["CHARSET", "UTF-8"]
    answer = session.send("UID SEARCH", *options, *(criteria or ["ALL"]), collect=("SEARCH", "ESEARCH"))

    async def read() -> list[int]:
        return sorted(await _uids(await answer))

    return Pending(read)


def sort_by_date(session: Session, criteria: Sequence[Argument]) -> Pending[list[int]]:
    """The matching UIDs, oldest Date header first; of two with the same, the lower UID first. Needs SORT."""
    options: list[Argument] = ["RETURN", ["ALL"]] if "ESORT" in session.capabilities else []
    answer = session.send("UID SORT", *options, ["DATE"], "UTF-8", *(criteria or ["ALL"]), collect=("SORT", "ESEARCH"))

    async def read() -> list[int]:
        return await _uids(await answer)

    return Pending(read)


def _is_ascii(value: Argument) -> bool:
    if isinstance(value, bytes):
        return value.isascii()
    return all(map(_is_ascii, value)) if isinstance(value, list | tuple) else True


async def _uids(reply: Reply) -> list[int]:
    try:
        reply.require("search", Code.INVALID_ARGUMENT)
    except GatewayError as error:
        if reply.throttled:
            raise
        raise SearchRefused(error.code, error.message, quoted=error.quoted) from None
    return await paced(sum(len(response.text) for response in reply.data), _parse, reply.data)


def _parse(responses: list[Response]) -> list[int]:
    uids: list[int] = []
    for response in responses:  # iCloud sends none when nothing matches
        if response.kind == "ESEARCH":
            data = [value for value in response.values if isinstance(value, bytes) and word(value) != "UID"]
            uids += expand_set(pairs(list(data)).get("ALL"), _MAX_MATCHES - len(uids))
        else:
            uids += filter(None, map(number, response.text.partition(b"(")[0].split()))
    return uids
