"""One send, from the request to the Sent copy.

Rules:
- The order is: log in to SMTP, read the ledger, compose, approve, confirm, charge, envelope, ledger, DATA, file.
- Before the ledger's entry, a deadline or a hang-up cancels the send, and nothing has gone. From then on nothing
  does: the call answers with what is known, and the task finishes within its own limits and records the outcome.
- Once the server has taken the message, nothing is an error.
"""

import asyncio
import logging
from contextlib import closing
from dataclasses import replace

from gateway.accounts.login import mailbox_key
from gateway.address import Address
from gateway.approved import Approved
from gateway.content.compose.heading import with_bcc
from gateway.content.compose.order import Content
from gateway.errors import Code, GatewayError
from gateway.mailbox.call import Call
from gateway.mailbox.smtp_login import log_in_to_smtp
from gateway.mailbox.writing import addressing, filing
from gateway.mailbox.writing.files import Files, local_files
from gateway.mailbox.writing.outgoing import Plan, assemble, compose, new_message_id, plan, question
from gateway.mailbox.writing.request import Request
from gateway.mailbox.writing.sources import is_from
from gateway.policy import approval
from gateway.policy.ledger import Ledger, Receipt
from gateway.smtp.connect import Connection
from gateway.smtp.submit import announce, outcome_unknown, transmit

log = logging.getLogger(__name__)

_SECONDS_TO_ANSWER = 0.25
_SECONDS_FOR_IMAP_LOGIN = 2
_DATA_SECONDS = 300
_FILING_SECONDS = 120
_STILL_FILING = "The mail was sent. Filing it (the Sent copy, its draft) has not finished. Do not send it again."


async def send(call: Call, request: Request, key: str) -> Receipt:
    approval.require_sending(call.rights)
    sender = call.login.require_sender()
    approval.check_send(addressing.as_given(request, sender), call.rights, call.login.credentials.user)
    if not (request.to or request.cc or request.bcc or request.in_reply_to or request.draft_uid):
        raise approval.no_recipient()
    if call.settings.confirm_send and call.ask is None:
        raise GatewayError(
            Code.NOT_ALLOWED,
            "The person must confirm each send (--confirm-send), and this client cannot ask them. Use `draft`.",
        )
    await call.charge_if_known()
    files = await local_files(call, request)
    sending = _Sending(call, request, files, sender, key, await asyncio.to_thread(request.fingerprint, sender, files))

    task = call.see_through(sending.run())
    try:
        await asyncio.wait([task], timeout=call.seconds_left - _SECONDS_TO_ANSWER)
    except asyncio.CancelledError:
        # On a busy loop the deadline itself can come first. Its TIMEOUT would not say what became of the mail.
        if call.seconds_left > _SECONDS_TO_ANSWER:
            raise
    finally:
        if not sending.committed:
            sending.abandoned = True
            task.cancel()
    if task.done():
        return task.result()
    if sending.receipt:
        return replace(sending.receipt, warnings=[*sending.receipt.warnings, _STILL_FILING])
    if sending.committed:
        raise outcome_unknown()
    raise GatewayError(Code.TIMEOUT, "A mail server was too slow. This call sent nothing: it is safe to repeat it.")


class _Sending:
    def __init__(self, call: Call, request: Request, files: Files, sender: Address, key: str, content: str) -> None:
        self.committed = self.abandoned = False
        self.receipt: Receipt | None = None
        self._call, self._request, self._files = call, request, files
        smtp = call.login.require_smtp()
        self._mailbox = mailbox_key(smtp, call.login.smtp_credentials)
        # A key, or a draft, is sent once for good. Its Message-ID follows from it, so that Sent can tell.
        self._lasting = bool(key or request.draft_uid)
        # Several accounts may share one SMTP login, and UIDs mean nothing across them.
        account = mailbox_key(call.login.imap, call.login.credentials)
        self._ledger = Ledger(call.services.ledger_store(smtp.host), self._mailbox, f"{account} {content}", key)
        self._message_id = new_message_id(sender, ascii((account, key or content)) if self._lasting else "")

    async def run(self) -> Receipt:
        call = self._call
        imap_login = asyncio.create_task(self._log_in_to_imap())
        try:
            with closing(await log_in_to_smtp(call)) as smtp:
                async with self._ledger.turn(call.seconds_left - 3 * _SECONDS_TO_ANSWER):
                    receipt = await self._earlier() or await self._send(smtp, imap_login)
        except GatewayError as error:
            if self.committed:
                call.services.audit.finished(call.record, error.code)
            raise
        finally:
            imap_login.cancel()
        call.record.recipients, call.record.message_id = receipt.recipients, receipt.message_id
        call.record.action = "duplicate" if receipt.duplicate else ""
        call.services.audit.finished(call.record, "ok")
        return receipt

    async def _log_in_to_imap(self) -> GatewayError | None:
        """Side by side with SMTP. Whatever needs the session meets a failure again when it asks for it."""
        request = self._request
        try:
            if filing.files_own_copy(self._call) or self._lasting or request.original_uid:
                self._call.folders(await self._call.imap())
        except GatewayError as error:
            return error
        return None

    async def _earlier(self) -> Receipt | None:
        if (receipt := await self._ledger.earlier()) or not self._lasting:
            return receipt
        try:
            return await filing.sent_before(self._call, self._message_id)
        except GatewayError as error:
            if self._call.settings.no_sent_copy and not self._request.draft_uid:
                return None
            message = f"This call sent nothing, as the Sent folder could not be checked for a repeat. {error.message}"
            raise GatewayError(error.code, message, quoted=error.quoted, cause=error.cause) from None

    async def _send(self, smtp: Connection, imap_login: asyncio.Task[GatewayError | None]) -> Receipt:
        call = self._call
        planned = await plan(call, self._request)
        content, message = await self._approved(planned)
        if call.ask and call.settings.confirm_send and not await call.ask(await question(call, planned, content)):
            raise GatewayError(Code.NOT_ALLOWED, "The person declined, so nothing was sent. Ask them what to change.")
        await self._charge(imap_login)
        await announce(smtp, message)

        if self.abandoned:  # a library's own timeout can swallow a cancellation
            raise asyncio.CancelledError
        self.committed = True
        try:
            await self._ledger.begin()
            await transmit(smtp, message, _DATA_SECONDS)
        except GatewayError as error:
            if error.code is not Code.SEND_OUTCOME_UNKNOWN:
                await self._ledger.not_sent()
            raise
        receipt = self.receipt = Receipt(list(message.recipients), self._message_id, warnings=planned.warnings)
        smtp.close()
        await self._file(planned, content, with_bcc(message.data, planned.heading), receipt)
        return receipt

    async def _approved(self, planned: Plan) -> tuple[Content, Approved]:
        call, heading = self._call, planned.heading
        user = call.login.credentials.user
        call.record.recipients, call.record.message_id = [each.bare for each in heading.recipients], self._message_id
        if planned.draft and not is_from(planned.draft, heading.sender):
            raise GatewayError(
                Code.NOT_ALLOWED,
                "This draft is from another address than this login's sender, so nothing was sent. The person can "
                "send it from their mail program; or `draft` with this draft_uid saves it under the sender.",
            )
        approval.check_send(heading, call.rights, user)  # before any attachment is downloaded
        content = await compose(call, self._request, planned, self._files)
        data = await asyncio.to_thread(assemble, heading, self._message_id, content)
        return content, approval.approve(heading, data, call.rights, user)

    async def _charge(self, imap_login: asyncio.Task[GatewayError | None]) -> None:
        """A first IMAP login charges the rate of calls. No other failure of that, nor its silence, stops a send."""
        call = self._call
        await asyncio.wait([imap_login], timeout=min(_SECONDS_FOR_IMAP_LOGIN, call.seconds_left / 4))
        if imap_login.done() and (error := imap_login.result()) and error.code is Code.RATE_LIMIT_EXCEEDED:
            raise error
        await call.services.rates.charge("sends", self._mailbox, call.rights)

    async def _file(self, planned: Plan, content: Content, copy: bytes, receipt: Receipt) -> None:
        await self._ledger.sent(receipt)
        try:
            async with asyncio.timeout(_FILING_SECONDS):
                await filing.after_sending(self._call, self._request, planned, content, copy, receipt)
        except Exception as error:  # even a fault of our own must not make a sent mail look unsent
            log.warning("Filing a sent message was cut short", exc_info=error)
            receipt.warnings.append(_STILL_FILING)
        await self._ledger.sent(receipt)
