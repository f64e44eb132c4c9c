"""`/files/TOKEN`: downloading one attachment, and uploading into one draft.

Rules:
- The token is the only proof. Each use runs as a call of whoever made the link, so policy, rates and audit apply.
- A file is never shown on our origin: it goes out as an attachment of no known type.
- A download that fails half-way breaks its connection, so that no client takes half a file for the whole.
- An upload changes the draft only once all of it has arrived. Its answer tells nothing of what the draft holds.
- A mailbox runs few transfers at once, so its slow ones cannot use up the sessions or the memory of others.
- A transfer may take minutes, but each wait for the mail server only as long as a call.
- No token is logged.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import ExitStack, aclosing, asynccontextmanager
from io import BytesIO
from pathlib import PurePosixPath
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from gateway.accounts.principal import Principal
from gateway.content.compose.mime import file_name
from gateway.errors import Cause, Code, GatewayError, step_of
from gateway.front.authentication import resume
from gateway.front.dispatch import public_error, run_as_call
from gateway.front.pages.render import PRIVATE_HEADERS, notice_page, render_page
from gateway.front.services import Services
from gateway.mailbox.reading.attachments import attachment_at
from gateway.mailbox.reading.download import chunks_of
from gateway.mailbox.reading.message import open_message
from gateway.mailbox.writing.drafts import add_to_draft
from gateway.mailbox.writing.files import Allowance, own_file
from gateway.memory import Reservation
from gateway.sessions.call_session import Deadline
from gateway.sessions.slots import Slots
from gateway.state.links import LINK_SECONDS, Link, Links
from gateway.tools.catalog import TOOLS, why_withheld
from gateway.tools.tool import Call, Offer

log = logging.getLogger(__name__)

_SECONDS_TO_QUEUE = 120
_SECONDS_OF_SILENCE = 20
_MAX_NAME = 1000
_DOWNLOAD_HEADERS = PRIVATE_HEADERS | {
    "Content-Type": "application/octet-stream",
    "Content-Security-Policy": "default-src 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Accept-Ranges": "none",
}
_STATUS = {
    Code.INVALID_ARGUMENT: 400,
    Code.NOT_ALLOWED: 403,
    Code.AUTH_FAILED: 403,  # a 401 would make a browser ask for a password
    Code.ACCOUNT_NOT_FOUND: 404,
    Code.FOLDER_NOT_FOUND: 404,
    Code.MESSAGE_NOT_FOUND: 404,
    Code.STALE_UID: 404,
    Code.TOO_LARGE: 413,
    Code.RATE_LIMIT_EXCEEDED: 429,
    Code.INTERNAL: 500,
    Code.SERVER_BUSY: 503,
    Code.TIMEOUT: 504,
}
_ENDED = "This link has expired or was ended. Links last ten minutes: ask your assistant for a new one."
_TRY_AGAIN = "Try the link again in a minute."
_GONE = "The mail behind this link has been changed, moved or sent. Ask your assistant for a new link."


class FileLinks:
    """The ASGI endpoint that serves both kinds of link."""

    def __init__(self, services: Services, links: Links) -> None:
        self._services = services
        self._links = links
        self._mailbox_downloads = Slots(2, queue=100, crowded="This mailbox has too many downloads running.")
        self._all_downloads = Slots(32, queue=500, crowded="The gateway has too many downloads running.")
        self._mailbox_uploads = Slots(3, queue=100, crowded="This mailbox has too many uploads running.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._answer(request, send)
        except Exception as failure:
            response = _refusal(request, public_error(failure))
        if response:
            await response(scope, receive, send)

    async def _answer(self, request: Request, send: Send) -> Response | None:
        """The response to a request, or None for a download, which has sent its own."""
        token, address = request.path_params["token"], request.client.host if request.client else ""
        if (link := await self._links.open(token)) is None:
            log.info("Request refused", extra={"fields": {"outcome": "unknown link", "address": address}})
            return _problem(request, 404, Code.NOT_ALLOWED, _ENDED)
        methods = ("GET",) if link.kind == "download" else ("GET", "PUT")
        if request.method not in methods:
            return Response(status_code=405, headers={"Allow": ", ".join(methods)})
        principal = await resume(self._services, link.ticket, address)
        if link.kind == "download":
            await self._download(request, send, principal, link)
            return None

        async def work(call: Call) -> Response:
            _require_tool("draft", principal)
            call.record.folder = link.folder
            await call.session.charge_if_known()
            if request.method == "PUT":
                return await self._upload(call, request, token, link)
            call.record.action = "page"
            return render_page("upload.html", user=principal.user, megabytes=call.settings.max_attachments_mb)

        return await run_as_call(self._services, principal, "upload", work, writes=True, seconds=LINK_SECONDS)

    async def _download(self, request: Request, send: Send, principal: Principal, link: Link) -> None:
        begun = False

        async def work(call: Call) -> None:
            nonlocal begun
            _require_tool("read_attachment", principal)
            call.record.touched(link.folder, [link.uid])
            call.record.attached("message", folder=link.folder, uid=link.uid, index=link.index)
            await _take_turn(held, (self._mailbox_downloads, call.login.imap_key), (self._all_downloads, ""))
            async with _in_time(call, _TRY_AGAIN):
                message = await open_message(call.mailbox, link.folder, link.uid, link.uidvalidity)
                part = await attachment_at(call.mailbox, message, link.index)
            async with aclosing(chunks_of(call.mailbox, message, part, link.member)) as chunks:
                first = await _next_chunk(call, chunks) or b""  # what fails before any byte is an ordinary error
                begun = True
                headers = _download_headers(PurePosixPath(link.member).name or part.name)
                await send({"type": "http.response.start", "status": 200, "headers": headers})
                await send({"type": "http.response.body", "body": first, "more_body": True})
                while (chunk := await _next_chunk(call, chunks)) is not None:
                    if await request.is_disconnected():
                        raise GatewayError(Code.CONNECTION_FAILED, "The client hung up.")
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body", "body": b""})

        with ExitStack() as held:
            try:  # as a write, since a retry would send the start of the file twice
                await run_as_call(self._services, principal, "download", work, writes=True, seconds=LINK_SECONDS)
            except GatewayError:
                if not begun:
                    raise

    async def _upload(self, call: Call, request: Request, token: str, link: Link) -> Response:
        name = request.query_params.get("name", "").strip()
        if not 0 < len(name) <= _MAX_NAME:
            raise GatewayError(Code.INVALID_ARGUMENT, "Give the file's name in the address: ?name=report.pdf")
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise GatewayError(Code.INVALID_ARGUMENT, "Send the file itself as the body, not a form: curl -T FILE.")
        allowance = Allowance(call.settings.max_attachments_mb)
        allowance.expect(int(request.headers.get("content-length", 0)))
        with ExitStack() as held:
            await _take_turn(held, (self._mailbox_uploads, call.login.imap_key))
            memory = held.enter_context(self._services.memory.bodies.reservation(call.login.imap_key))
            file = own_file(name, await _receive_file(request, allowance, memory))
            call.record.attached("upload", size=len(file.data))
            async with self._links.draft_turn(token, link, call.settings.call_timeout) as uid:
                async with _in_time(call, "Look whether the draft has the file, before you upload it again."):
                    saved = await add_to_draft(
                        call.mailbox, call.author, uid, link.uidvalidity, file, call.record, erase_old=uid != link.uid
                    )
                if saved.uid:
                    await self._links.draft_moved(token, saved.uid)
        answer = {"uid": saved.uid, "uidvalidity": saved.uidvalidity, "folder": saved.folder, "size": len(file.data)}
        warning = {"warning": " ".join(saved.warnings)} if saved.warnings else {}
        return JSONResponse(answer | warning, headers=PRIVATE_HEADERS)


def _require_tool(name: str, principal: Principal) -> None:
    """Raise NOT_ALLOWED if the link's maker has lost this tool since."""
    if reason := why_withheld(TOOLS[name], Offer.to(principal)):
        raise GatewayError(Code.NOT_ALLOWED, reason)


async def _take_turn(held: ExitStack, *limits: tuple[Slots, str]) -> None:
    """Wait for a slot under each limit and key, and keep them until `held` closes."""
    deadline = asyncio.get_running_loop().time() + _SECONDS_TO_QUEUE
    for slots, key in limits:
        await slots.take(key, deadline)
        held.callback(slots.give_back, key)


@asynccontextmanager
async def _in_time(call: Call, advice: str) -> AsyncIterator[None]:
    """Give one step of a transfer the time of a call, so that a silent mail server does not hold it for minutes."""
    deadline = call.mailbox.deadline = Deadline.after(call.settings.call_timeout)
    try:
        async with asyncio.timeout_at(deadline.at):
            yield
    except TimeoutError as late:
        message = f"The gateway waited {deadline.seconds:g} seconds for the mailbox, in vain. {advice}"
        raise GatewayError(Code.TIMEOUT, message, cause=Cause.DEADLINE, step=step_of(late)) from None


async def _next_chunk(call: Call, chunks: AsyncIterator[bytes]) -> bytes | None:
    async with _in_time(call, _TRY_AGAIN):
        return await anext(chunks, None)


async def _receive_file(request: Request, allowance: Allowance, memory: Reservation) -> bytes:
    """Read the request's body. Memory is reserved as it comes, so a stalled upload holds only what it has sent."""
    body, stream = BytesIO(), request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream), _SECONDS_OF_SILENCE):
            allowance.take(len(chunk))
            await memory.add(len(chunk))
            body.write(chunk)
    except (ClientDisconnect, TimeoutError):
        raise GatewayError(Code.CONNECTION_FAILED, "The upload was cut off, and the draft is as it was.") from None
    return body.getvalue()  # which makes no copy


def _download_headers(name: str) -> list[tuple[bytes, bytes]]:
    """The headers of a download. Browsers read the name from `filename*` (RFC 6266), and curl from `filename`.

    A leading dot or dash is replaced, or `curl -OJ` would save a sender's `.bashrc` under that name.
    """
    name = re.sub(r"^[.-]", "_", file_name(name))
    plain = re.sub(r'["%;]', "_", name)
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
    headers = _DOWNLOAD_HEADERS | {"Content-Disposition": disposition}
    return [(field.lower().encode(), value.encode()) for field, value in headers.items()]


def _refusal(request: Request, error: GatewayError) -> Response:
    status = _STATUS.get(error.code, 502)
    return _problem(request, status, error.code, _GONE if status == 404 else error.message)


def _problem(request: Request, status: int, code: Code, advice: str) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return notice_page(status, "This link does not work", advice)
    return JSONResponse({"error": code, "message": advice}, status, PRIVATE_HEADERS)
