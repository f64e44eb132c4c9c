"""Commands and replies over one connection.

Every command function in this package sends at once and returns an `Pending` to await later. To pipeline, call
several and then await them. Never send a write behind a command that may fail.
"""

from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from gateway.accounts.refusals import is_throttling, server_busy
from gateway.errors import Code, GatewayError
from gateway.imap.encode import Argument, encode
from gateway.imap.protocol import Connection, Exchange
from gateway.imap.responses import Response
from gateway.settings.endpoint import Endpoint

T_co = TypeVar("T_co", covariant=True)

_PROTOCOL_OVERHEAD = 1024 * 1024
_REFUSALS = {
    "NONEXISTENT": (Code.FOLDER_NOT_FOUND, "Call list_folders for the names."),
    "TRYCREATE": (Code.FOLDER_NOT_FOUND, "Call list_folders for the names."),
    "EXPUNGEISSUED": (Code.MESSAGE_NOT_FOUND, "Another program has just removed some of it. Search again."),
    "ALREADYEXISTS": (Code.INVALID_ARGUMENT, "Choose another name."),
    "CANNOT": (Code.INVALID_ARGUMENT, "Change the request as its words say."),
    "NOPERM": (Code.NOT_ALLOWED, "This login lacks the right."),
    "READ-ONLY": (Code.NOT_ALLOWED, "This login lacks the right."),
    "OVERQUOTA": (Code.TOO_LARGE, "The mailbox is full: ask the person to free some space."),
    "TOOBIG": (Code.TOO_LARGE, "Make the message smaller."),
}


class Pending(Generic[T_co]):
    """The result of commands that are already on their way. Unlike a coroutine, it may be left unawaited."""

    def __init__(self, read: Callable[[], Awaitable[T_co]]) -> None:
        self._read = read

    def __await__(self) -> Generator[Any, None, T_co]:
        return self._read().__await__()


@dataclass(frozen=True, slots=True)
class Reply:
    endpoint: Endpoint
    status: Response
    data: list[Response]

    @property
    def ok(self) -> bool:
        return self.status.kind == "OK"

    @property
    def text(self) -> str:
        return self.status.text.decode(errors="replace")

    @property
    def throttled(self) -> bool:
        # A refusal may repeat a folder's name, so a code that says what is wrong outranks the words.
        return not self.ok and self.status.code[0] not in _REFUSALS and is_throttling(self.text[:2000])

    def require(self, job: str, otherwise: Code = Code.CONNECTION_FAILED) -> "Reply":
        """Raise unless the server said OK. `job` completes "refused to ..."."""
        if self.ok:
            return self
        if self.throttled:
            raise server_busy(self.endpoint, self.text)
        code, advice = _REFUSALS.get(self.status.code[0], (otherwise, "Its words follow."))
        raise GatewayError(code, f"The IMAP server refused to {job}. {advice}", quoted=self.text)


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.selected: bytes | None = None  # the folder that the next command sent will run in
        self._preceding: tuple[str, tuple[Argument, ...]] | None = None

    @property
    def capabilities(self) -> set[str]:
        return self.connection.capabilities

    @property
    def bytes_left(self) -> int:
        """How much mail this call may still download."""
        return max(0, self.connection.framer.budget - _PROTOCOL_OVERHEAD // 2)

    @property
    def idle(self) -> bool:
        """Alive, with no command running and no response half read."""
        return self.connection.failure is None and not self.connection.pending and self.connection.drained

    def allow_download(self, size: int) -> None:
        self.connection.framer.budget = size + _PROTOCOL_OVERHEAD

    def send(self, name: str, *arguments: Argument, collect: tuple[str, ...] = ()) -> Pending[Reply]:
        """Send a command, and gather the untagged responses of the kinds in `collect`."""
        if preceding := self._preceding:
            self._preceding = None
            self.send(preceding[0], *preceding[1])
        pieces = encode([name, *arguments], self.capabilities)
        return self.reply_to(self.connection.submit(name.partition(" ")[0], pieces, collect))

    def precede(self, name: str, *arguments: Argument) -> None:
        """Have a command whose reply does not matter go out just ahead of the next one, in the same write."""
        self._preceding = name, arguments

    def reply_to(self, exchange: Exchange) -> Pending[Reply]:
        async def read() -> Reply:
            await exchange.done.wait()
            if exchange.status is None:
                assert self.connection.failure
                raise self.connection.failure
            return Reply(self.connection.endpoint, exchange.status, exchange.data)

        return Pending(read)

    def close(self) -> None:
        self.connection.close_politely()
