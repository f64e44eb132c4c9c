"""Bounds on an HTTP connection, so that no slow or oversized request holds the server. httptools has none of its own.

A request has ten seconds, and one more for each 50 KB of body that has arrived, up to five minutes. What is not body
(the head, and a chunked body's framing and trailers) is limited in size. An answer that is not read is dropped.
"""

import asyncio
import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gateway.accounts.header_login import HEADERS

_MAX_HEAD = 192 * 1024  # all eleven X-Mail headers at their 16 KiB, and the usual ones
_FIRST_SECONDS, _MOST_SECONDS = 10, 300
_BYTES_PER_SECOND = 50_000
_SECONDS_TO_READ = 60
_HEADER_NAME = re.compile(rb"\n([\w-]{1,64}):")
_OUR_HEADERS = {name.lower().encode(): name for name in HEADERS}


class BoundedConnection(HttpToolsProtocol):
    _arriving: asyncio.TimerHandle | None = None
    _unread: asyncio.TimerHandle | None = None
    _started = 0.0
    _received = _body = 0
    _unfinished_header = b""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._arriving, self._unread)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._expect_request()  # blank lines begin no message, but uvicorn stops its idle timer for them
        self._received += len(data)
        super().data_received(data)
        if self._arriving is None:
            return
        if not self._body and (names := _HEADER_NAME.findall(data)):
            self._unfinished_header = names[-1].lower()
        # Chunk framing grows with the body, so the allowance does too.
        if self._received - self._body > _MAX_HEAD + self._body // 8 and not self.transport.is_closing():
            name = _OUR_HEADERS.get(self._unfinished_header)
            problem = f"{name} is over 16 KiB." if name else "The request's headers are too large."
            self.send_400_response(f"INVALID_ARGUMENT: {problem}")

    def on_message_begin(self) -> None:
        self._expect_request()
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._body += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._arriving:
            self._arriving.cancel()
        self._arriving = None
        if self.cycle.response_complete:  # it was refused early, and its body has stopped the idle timer
            self._expect_request()
        super().on_message_complete()

    def pause_writing(self) -> None:
        self._unread = self.loop.call_later(_SECONDS_TO_READ, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        if self._unread:
            self._unread.cancel()
        super().resume_writing()

    def _expect_request(self) -> None:
        if self._arriving is None:
            self._started, self._received, self._body = self.loop.time(), 0, 0
            self._unfinished_header = b""
            self._arriving = self.loop.call_later(_FIRST_SECONDS, self._check_pace)

    def _check_pace(self) -> None:
        if self.flow.read_paused:  # the gateway is making the client wait
            self._started += _FIRST_SECONDS
        deadline = self._started + min(_MOST_SECONDS, _FIRST_SECONDS + self._body // _BYTES_PER_SECOND)
        if self.cycle and not self.cycle.more_body and not self.cycle.response_complete:
            deadline = self.loop.time() + _FIRST_SECONDS  # an earlier request is still being answered
        if deadline - self.loop.time() > 0.5:
            self._arriving = self.loop.call_at(deadline, self._check_pace)
        else:
            self.transport.abort()
