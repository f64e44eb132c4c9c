"""Commands and replies over one connection.

Every command function in this package sends at once and returns a `Pending` to await later. To pipeline, call several
and then await them. Never send a write behind a command that may fail.

A reply may show that a read must be sent again, when later commands have already opened another folder. So a read can
be sent `back_in` the folder of an earlier one: that folder is opened for it, and the current one again afterwards.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gateway.errors import Code, GatewayError, during
from gateway.imap.encode import MAX_COMMAND, Argument, encode, uid_sets
from gateway.imap.habits import Habit, LoginFacts
from gateway.imap.protocol import SELECTS, Connection, Exchange
from gateway.imap.reply import Reply, step_name
from gateway.imap.responses import Response, number

T_co = TypeVar("T_co", covariant=True)

_PROTOCOL_OVERHEAD = 1024 * 1024
_COMMAND_OVERHEAD = 30  # the tag, the command's name and the line's end
_FOLDER_READS = ("FETCH", "SEARCH", "SORT", "THREAD")


class Pending(Generic[T_co]):
    """The result of commands that are already on their way. Unlike a coroutine, it may be left unawaited."""

    def __init__(self, read: Callable[[], Awaitable[T_co]]) -> None:
        self._read = read

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._read().__await__()


@dataclass(frozen=True, slots=True)
class Selection:
    """A SELECT or EXAMINE that has been sent."""

    folder: bytes
    exchange: Exchange

    @property
    def succeeded(self) -> bool:
        return self.exchange.status is not None and self.exchange.status.kind == "OK"

    def reported(self, code: str) -> int:
        """The folder's UIDVALIDITY or UIDNEXT; 0 if the server did not say."""
        return number(dict(each.code for each in self.exchange.data if each.kind == "OK").get(code))


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.selection: Selection | None = None
        """Where the next command that is sent will run."""
        self.refused: defaultdict[bytes, set[int]] = defaultdict(set)
        """By folder, the UIDs that the server would not fetch in this call, though they may be there."""
        self.facts = LoginFacts()
        self.login: asyncio.Task[Session] | None = None
        """A login that reads were written behind. No reply is handed out before it has succeeded."""
        self.message_limit = 0
        """How many messages one command may name, if the server has complained of more."""
        self._preceding: tuple[str, tuple[Argument, ...]] | None = None

    @property
    def capabilities(self) -> set[str]:
        return self.connection.capabilities

    @property
    def habits(self) -> set[Habit]:
        return self.connection.habits

    @property
    def selected(self) -> bytes | None:
        return self.selection.folder if self.selection else None

    @property
    def bytes_left(self) -> int:
        """How much mail this call may still download."""
        return max(0, self.connection.framer.budget - _PROTOCOL_OVERHEAD // 2)

    @property
    def idle(self) -> bool:
        """Whether the connection is alive, with no command running and no response half read. It is not IMAP's IDLE."""
        return self.connection.failure is None and not self.connection.pending and self.connection.drained

    def greets_as(self, software: str) -> bool:
        greeting = self.connection.greeting.status
        return greeting is not None and software.encode() in greeting.text

    async def logged_in(self) -> None:
        """Wait for a login that reads were written behind, and raise its failure."""
        if self.login:
            await asyncio.shield(self.login)

    def begin_call(self, download_limit: int) -> None:
        self.connection.framer.budget = download_limit + _PROTOCOL_OVERHEAD
        self.refused.clear()

    def send(
        self, name: str, *arguments: Argument, collect: tuple[str, ...] = (), back_in: Selection | None = None
    ) -> Pending[Reply]:
        """Send a command, and gather the untagged responses of the kinds in `collect`."""
        answer = self.send_each(name, [arguments], collect=collect, back_in=back_in)

        async def read() -> Reply:
            return (await answer)[0]

        return Pending(read)

    def send_each(
        self,
        name: str,
        arguments: Sequence[Sequence[Argument]],
        *,
        collect: tuple[str, ...] = (),
        back_in: Selection | None = None,
    ) -> Pending[list[Reply]]:
        """Send one command for each list of arguments. The replies share one list of data."""
        current = self.selection
        if back_in and current and back_in.folder != current.folder:
            return self._send_elsewhere(back_in, current, lambda: self.send_each(name, arguments, collect=collect))
        data: list[Response] = []
        exchanges = [self._submit(name, own, collect, data) for own in arguments]
        ahead_of_its_folder = (
            name.endswith(_FOLDER_READS)
            and current is not None
            and not current.exchange.done.is_set()
            and Habit.CHECKS_STATE_EARLY not in self.habits
        )

        async def read() -> list[Reply]:
            replies = [await self.reply_to(exchange, own) for exchange, own in zip(exchanges, arguments, strict=True)]
            if current and ahead_of_its_folder and await self._came_too_early(replies, current):
                return await self.send_each(name, arguments, collect=collect, back_in=current)
            return replies

        return Pending(read)

    def select(self, name: str, folder: bytes) -> Selection:
        """Send SELECT or EXAMINE."""
        assert name in SELECTS
        self.selection = Selection(folder, self._submit(name, [folder], ("EXISTS", "OK"), []))
        return self.selection

    def uid_sets(self, uids: Iterable[int], *other_arguments: Argument) -> list[str]:
        """These UIDs in as many sequence sets as it takes for the server to accept each command."""
        room = MAX_COMMAND - _COMMAND_OVERHEAD - sum(map(len, encode(other_arguments, self.capabilities)))
        limits = [number(each.encode()[13:]) for each in self.capabilities if each.startswith("MESSAGELIMIT=")]
        return uid_sets(uids, room, min(filter(None, [self.message_limit, *limits]), default=0))

    def precede(self, name: str, *arguments: Argument) -> None:
        """Have a command whose reply does not matter go out just ahead of the next one, in the same write."""
        self._preceding = name, arguments

    def reply_to(self, exchange: Exchange, arguments: Argument = ()) -> Pending[Reply]:
        async def read() -> Reply:
            if exchange.name not in ("LOGIN", "AUTHENTICATE"):
                await self.logged_in()
            with during(step_name(exchange.name)):
                await exchange.done.wait()
                if exchange.status is None:
                    assert self.connection.failure
                    raise self.connection.failure
            endpoint = self.connection.endpoint
            return Reply(endpoint, exchange.status, exchange.data, exchange.warnings, arguments, exchange.name)

        return Pending(read)

    def close(self) -> None:
        self.connection.close_politely()

    def _submit(
        self, name: str, arguments: Sequence[Argument], collect: tuple[str, ...], data: list[Response]
    ) -> Exchange:
        if preceding := self._preceding:
            self._preceding = None
            self.send(preceding[0], *preceding[1])
        exchange = Exchange(name.partition(" ")[0], collect, data)
        return self.connection.submit(exchange, encode([name, *arguments], self.capabilities))

    async def _came_too_early(self, replies: list[Reply], selection: Selection) -> bool:
        """Whether reads that were written behind `selection` must be sent again.

        Stalwart checks all commands of one write before it runs any, so it says that no folder is open. Those that it
        does take it runs side by side, so once it is recognised, no reply from before is trusted.
        """
        await self.reply_to(selection.exchange)
        if selection.succeeded and any(not reply.ok and reply.says(r"\bselect|\bstate\b") for reply in replies):
            self.habits.add(Habit.CHECKS_STATE_EARLY)
        return selection.succeeded and Habit.CHECKS_STATE_EARLY in self.habits

    def _send_elsewhere(
        self, other: Selection, current: Selection, send: Callable[[], Pending[list[Reply]]]
    ) -> Pending[list[Reply]]:
        there = self.select("EXAMINE", other.folder)
        answer = send()
        back = self.select(current.exchange.name, current.folder)

        async def read() -> list[Reply]:
            replies = await answer
            for before, again in (other, there), (current, back):
                reply = await self.reply_to(again.exchange, again.folder)
                if before.succeeded:
                    reply.require("open the folder", Code.FOLDER_NOT_FOUND)
                    check_uidvalidity(before.reported("UIDVALIDITY"), again.reported("UIDVALIDITY"))
            return replies

        return Pending(read)


def check_uidvalidity(expected: int | None, actual: int) -> None:
    if expected is not None and expected != actual:
        raise GatewayError(
            Code.STALE_UID,
            "This uidvalidity is not this folder's. If it is another folder's, pass that row's `folder` too. "
            "Otherwise the UIDs are void: search again.",
        )
