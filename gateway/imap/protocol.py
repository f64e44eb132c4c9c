"""One IMAP connection: aioimaplib's protocol, with its framing and dispatch replaced.

The library's own versions log secrets and mail, alter text, recurse per line, have no bounds, cannot pipeline and
fail nothing when the connection goes. Its connection state, tags and command table stay. The rules here:

- Commands are matched by tag, and untagged data by kind: servers finish pipelined commands in any order.
- Data about the open folder never crosses a SELECT or EXAMINE, in either direction.
- On a server that checks a command's state early (Stalwart), a SELECT or EXAMINE travels alone.
- Whatever ends the connection ends every waiting command, with one error. Replies that came before a hang-up count.
- Nothing is logged.
"""

import asyncio
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from aioimaplib.aioimaplib import SELECTED, Commands, IMAP4ClientProtocol

from gateway.accounts.refusals import is_throttling, server_busy
from gateway.errors import Cause, Code, GatewayError
from gateway.imap.framer import Framer, LineTooLong, NotImap, OverBudget
from gateway.imap.habits import Habit
from gateway.imap.responses import Response
from gateway.net.failures import connection_failure
from gateway.settings.endpoint import Endpoint

SELECTS = ("SELECT", "EXAMINE")

_BUDGET_BEFORE_LOGIN = 256 * 1024
_RESPONSES_PER_TURN = 500
_BYTES_PER_TURN = 256 * 1024
_FOLDER_DATA = frozenset({"FETCH", "SEARCH", "ESEARCH", "SORT", "EXISTS", "OK"})
_NEED_A_FOLDER = frozenset(name for name, command in Commands.items() if command.valid_states == (SELECTED,))


@dataclass(slots=True)
class Exchange:
    """A command and, once `done`, its reply. `status` stays None if the connection ended first."""

    name: str
    kinds: tuple[str, ...]
    data: list[Response] = field(default_factory=list)  # commands may share one
    warnings: list[Response] = field(default_factory=list)
    done: asyncio.Event = field(default_factory=asyncio.Event)
    status: Response | None = None
    on_status: Callable[[Response], None] | None = None
    news: asyncio.Event | None = None  # set when data comes, for a command that runs until it is told to end


class Connection(IMAP4ClientProtocol):  # type: ignore[misc]
    transport: asyncio.Transport
    capabilities: set[str]

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(asyncio.get_running_loop())
        self.endpoint = endpoint
        self.habits: set[Habit] = set()
        self.framer = Framer(_BUDGET_BEFORE_LOGIN)
        self.greeting = Exchange("", ())
        self.failure: GatewayError | None = None
        self.pending: OrderedDict[str, Exchange] = OrderedDict()  # a dict is slow to find its oldest after many pops
        self._outbox: deque[tuple[str, bytes, bool]] = deque()  # tag, piece, whether a `+` must follow it
        self._sinks: dict[str, list[list[Response]]] = {}  # where each kind of data goes, until `pending` changes
        self._awaiting_go_ahead: str | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        self._backlog: bytearray | None = None  # while a long reply lets other calls run: what has come since
        self._paused = False
        self._hung_up = False

    @property
    def drained(self) -> bool:
        """Whether all that has arrived has been read, and no response is half done."""
        return self.framer.empty and not self._backlog

    def submit(self, exchange: Exchange, pieces: list[bytes]) -> Exchange:
        """Queue a command. All that is queued in one turn of the event loop leaves in one write."""
        if self.failure:
            exchange.done.set()
            return exchange
        tag = self.new_tag()
        self.pending[tag] = exchange
        self._sinks.clear()
        if not self._outbox:
            self.loop.call_soon(self._flush)
        self._outbox.append((tag, f"{tag} ".encode(), False))
        self._outbox.extend((tag, piece, index < len(pieces)) for index, piece in enumerate(pieces, 1))
        return exchange

    def add_to(self, exchange: Exchange, line: bytes) -> None:
        """Queue a further line of a command, if it is still running: the DONE that ends IDLE."""
        self._outbox.extend((tag, line, False) for tag, running in self.pending.items() if running is exchange)
        self._flush()

    def expect_data_within(self, seconds: float) -> None:
        """Fail the connection unless something arrives in time.

        A connection that lay idle may have been dropped without a word, by a NAT or a firewall.
        """

        def check() -> None:
            if self.pending:
                self.fail(connection_failure(self.endpoint, Cause.DROPPED))

        self._stop_watchdog()
        self._watchdog = self.loop.call_later(seconds, check)

    def close_politely(self) -> None:
        """Say LOGOUT without waiting for the reply. With a command still running, just hang up."""
        if self.failure is None and not self.pending:
            self.submit(Exchange("LOGOUT", ()), [b"LOGOUT\r\n"])
            self._flush()
            self.transport.close()
        self.fail(connection_failure(self.endpoint, Cause.DROPPED))

    def fail(self, error: GatewayError) -> None:
        if self.failure:
            return
        self.failure = error
        self._stop_watchdog()
        self._outbox.clear()
        for exchange in (self.greeting, *self.pending.values()):
            exchange.done.set()
        self.pending.clear()
        if self.transport and not self.transport.is_closing():
            self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._hung_up = True
        if self._backlog is None:
            self.fail(connection_failure(self.endpoint, Cause.DROPPED))

    def data_received(self, data: bytes) -> None:
        self._stop_watchdog()
        if self._backlog is not None:
            self._backlog += data
            # Not sooner: a paused TLS transport loses what it holds when the server hangs up.
            if len(self._backlog) > self.framer.budget and not self._paused:
                self._paused = True
                self.transport.pause_reading()
        elif self._read(data):
            self._backlog = bytearray()
            self.loop.call_soon(self._read_on, self._backlog, 0)

    def _read_on(self, backlog: bytearray, size: int) -> None:
        data = bytes(backlog[:size])
        del backlog[:size]
        if self._read(data):
            self.loop.call_soon(self._read_on, backlog, 0)
        elif backlog and not self.failure:
            self.loop.call_soon(self._read_on, backlog, _BYTES_PER_TURN)
        else:
            self._backlog = None
            if self._hung_up:
                self.connection_lost(None)
            elif self._paused and not self.failure:
                self._paused = False
                self.transport.resume_reading()

    def _read(self, data: bytes) -> bool:
        """Dispatch one turn's responses. Returns whether more may wait in the framer."""
        if self.failure:
            return False
        try:
            for count, (tag, response) in enumerate(self.framer.feed(data), 1):
                self._dispatch(tag, response)
                if self.failure or count == _RESPONSES_PER_TURN:
                    return not self.failure
        except NotImap:
            self.fail(connection_failure(self.endpoint, Cause.PROTOCOL))
        except LineTooLong:
            self.fail(GatewayError(Code.TOO_LARGE, "The IMAP server sent a line of over 8 MB. Ask for less."))
        except OverBudget:
            message = "The IMAP server sent more than one call may download (--max-message-mb). Ask for less."
            self.fail(GatewayError(Code.TOO_LARGE, message))
        return False

    def _dispatch(self, tag: str, response: Response) -> None:
        if response.kind == "CAPABILITY" or (response.kind in ("OK", "PREAUTH") and response.code[0] == "CAPABILITY"):
            names = response.text if response.kind == "CAPABILITY" else response.code[1]
            self.capabilities = set(names.upper().decode("latin-1").split())
        if tag == "*" and response.kind == "BYE":
            # The words are not passed on: a farewell may echo the login.
            text = response.text.decode("latin-1")
            busy = is_throttling(text)
            self.fail(server_busy(self.endpoint, text) if busy else connection_failure(self.endpoint, Cause.DROPPED))
        elif not self.greeting.done.is_set():
            if tag != "*":
                raise NotImap
            self.greeting.status = response
            self.greeting.done.set()
        elif tag == "*" and response.kind == "NO" and self.pending:
            next(iter(self.pending.values())).warnings.append(response)
        elif tag == "*":
            if response.kind not in self._sinks:
                lists = {id(exchange.data): exchange.data for exchange in self._receivers(response.kind)}
                self._sinks[response.kind] = list(lists.values())
            for data in self._sinks[response.kind]:
                data.append(response)
            if response.kind == "EXISTS":
                for news in filter(None, (exchange.news for exchange in self._receivers("EXISTS"))):
                    news.set()
        elif tag == "+":
            self._go_ahead()
        else:
            self._complete(tag, response)

    def _receivers(self, kind: str) -> Iterator[Exchange]:
        """The running commands that get untagged data of this kind: the oldest that wants it.

        FETCH rows go to all that want them, since nothing says whose they are.
        """
        same_folder = False
        for exchange in self.pending.values():
            selects = kind in _FOLDER_DATA and exchange.name in SELECTS
            if selects and same_folder:
                return
            if kind in exchange.kinds:
                yield exchange
                if kind != "FETCH":
                    return
            if selects:
                return
            same_folder = same_folder or exchange.name in _NEED_A_FOLDER

    def _complete(self, tag: str, status: Response) -> None:
        if tag not in self.pending or status.kind not in ("OK", "NO", "BAD"):
            raise NotImap
        exchange = self.pending.pop(tag)
        self._sinks.clear()
        exchange.status = status
        exchange.done.set()
        if exchange.on_status:
            exchange.on_status(status)
        if exchange.name == "STARTTLS" and status.kind == "OK" and not self.drained:
            raise NotImap  # plain text that would later be read as if it had come through TLS
        if tag == self._awaiting_go_ahead:  # refused before its literal was sent
            while self._outbox and self._outbox[0][0] == tag:
                self._outbox.popleft()
            self._go_ahead()
        elif self._outbox and Habit.CHECKS_STATE_EARLY in self.habits:
            self._flush()

    def _go_ahead(self) -> None:
        if self._awaiting_go_ahead:
            self._awaiting_go_ahead = None
            self._flush()
        elif any(exchange.name == "AUTHENTICATE" for exchange in self.pending.values()):
            self._write(b"\r\n")  # XOAUTH2 sends its error as a challenge, and waits for an empty answer
        else:
            raise NotImap

    def _flush(self) -> None:
        ready: list[bytes] = []
        while self._outbox and not self._awaiting_go_ahead and not self._must_wait(self._outbox[0][0]):
            tag, piece, waits = self._outbox.popleft()
            if len(piece) > _BYTES_PER_TURN:  # a message, which joining would copy
                self._write(b"".join(ready))
                self._write(piece)
                ready.clear()
            else:
                ready.append(piece)
            self._awaiting_go_ahead = tag if waits else None
        self._write(b"".join(ready))

    def _must_wait(self, tag: str) -> bool:
        """Whether this command must stay back until those before it have been answered."""
        if Habit.CHECKS_STATE_EARLY not in self.habits or tag not in self.pending:
            return False
        oldest, exchange = next(iter(self.pending.items()))
        return tag != oldest and (exchange.name in SELECTS or self.pending[tag].name in SELECTS)

    def _write(self, data: bytes) -> None:
        if data and not self._hung_up and not self.transport.is_closing():
            self.transport.write(data)

    def _stop_watchdog(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
            self._watchdog = None
