"""One send, from the request to the Sent copy.

Rules:
- The order is: log in to SMTP, read the ledger, compose, approve, confirm, charge, envelope, ledger, DATA, file.
- Before the ledger's entry, a deadline or a hang-up cancels the send, and nothing has gone. From then on nothing
  does: the call answers with what is known, and the task finishes within its own limits and records the outcome.
- Once the server has taken the message, nothing is an error.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import dataclass, replace

from gateway.accounts.providers import provider_at
from gateway.approved import Approved
from gateway.content.compose.order import Content
from gateway.content.compose.outgoing_headers import with_bcc
from gateway.errors import Code, GatewayError
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.writing import addressing, filing
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Files, local_files
from gateway.mailbox.writing.outgoing import Plan, assemble, compose, new_message_id, plan, question
from gateway.mailbox.writing.request import Request, fingerprint
from gateway.monitoring.audit import Audit, Record
from gateway.policy import approval
from gateway.policy.ledger import Ledger, LedgerStores, Receipt
from gateway.policy.rates import Rates
from gateway.sessions.call_session import CallSession
from gateway.sessions.smtp import SmtpLogins
from gateway.smtp.connect import Connection
from gateway.smtp.submit import announce, outcome_unknown, transmit

log = logging.getLogger(__name__)

_SECONDS_TO_ANSWER = 0.25
_SECONDS_FOR_IMAP_LOGIN = 2
_DATA_SECONDS = 300
_FILING_SECONDS = 120
_STILL_FILING = "The mail was sent. Filing it (the Sent copy, its draft) has not finished. Do not send it again."


Ask = Callable[[str], Awaitable[bool]]
"""Puts a yes-or-no question to the person, through their client."""


@dataclass(frozen=True, slots=True)
class Submission:
    """What sending needs that is the same for every call."""

    smtp: SmtpLogins
    ledgers: LedgerStores
    rates: Rates
    audit: Audit
    confirm: bool  # --confirm-send
    sent_copy: bool  # not --no-sent-copy


async def send(
    submission: Submission,
    session: CallSession,
    mailbox: Mailbox,
    author: Author,
    request: Request,
    *,
    key: str,
    ask: Ask | None,
    record: Record,
) -> Receipt:
    """Send one message, or give the receipt of the same send before. `key` is the idempotency key, or ""."""
    approval.require_sending(author.rights)
    sender = author.sender(request.sender)
    approval.check_send(addressing.as_given(request, sender), author.rights, author.user)
    if not (request.to or request.cc or request.bcc or request.in_reply_to or request.draft_uid):
        raise approval.no_recipient()
    if submission.confirm and ask is None:
        raise GatewayError(
            Code.NOT_ALLOWED,
            "The person must confirm each send (--confirm-send), and this client cannot ask them. Use `draft`.",
        )
    await session.charge_if_known()
    files = await local_files(author, request)
    content = await asyncio.to_thread(fingerprint, request, sender, files)
    sending = _Sending(submission, mailbox, author, request, files, key, content, ask, record)

    task = session.run_detached(sending.run(session.caller_address))
    try:
        await asyncio.wait([task], timeout=session.deadline.seconds_left - _SECONDS_TO_ANSWER)
    except asyncio.CancelledError:
        # On a busy loop the deadline itself can come first. Its TIMEOUT would not say what became of the mail.
        if session.deadline.seconds_left > _SECONDS_TO_ANSWER:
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
    """The part of a send that goes on when its call has ended."""

    def __init__(
        self,
        submission: Submission,
        mailbox: Mailbox,
        author: Author,
        request: Request,
        files: Files,
        key: str,
        content: str,
        ask: Ask | None,
        record: Record,
    ) -> None:
        self.committed = self.abandoned = False
        self.receipt: Receipt | None = None
        self._submission, self._mailbox, self._author = submission, mailbox, author
        self._request, self._files, self._ask, self._record = request, files, ask, record
        login = author.login
        smtp = login.require_smtp()
        provider = provider_at(smtp.host)
        self._files_copy = submission.sent_copy and not (provider and provider.files_sent_copy)
        # A key, or a draft, is sent once for good. Its Message-ID follows from it, so that Sent can tell.
        self._lasting = bool(key or request.draft_uid)
        # Several accounts may share one SMTP login, and UIDs mean nothing across them.
        account = login.imap_key
        self._ledger = Ledger(submission.ledgers.of(smtp.host), login.smtp_key, f"{account} {content}", key)
        self._message_id = new_message_id(
            login.require_sender(), ascii((account, key or content)) if self._lasting else ""
        )

    async def run(self, caller_address: str) -> Receipt:
        imap_login = asyncio.create_task(self._log_in_to_imap())
        try:
            with closing(await self._submission.smtp.open(self._author.login, caller_address)) as smtp:
                async with self._ledger.turn(self._mailbox.deadline.seconds_left - 3 * _SECONDS_TO_ANSWER):
                    receipt = await self._earlier() or await self._send(smtp, imap_login)
        except GatewayError as error:
            if self.committed:
                self._submission.audit.finished(self._record, error)
            raise
        finally:
            imap_login.cancel()
        self._record.recipients, self._record.message_id = receipt.recipients, receipt.message_id
        self._record.action = "duplicate" if receipt.duplicate else ""
        self._submission.audit.finished(self._record)
        return receipt

    async def _log_in_to_imap(self) -> GatewayError | None:
        """Log in to IMAP while SMTP logs in. Whatever needs the session meets a failure again when it asks for it."""
        request = self._request
        try:
            if self._files_copy or self._lasting or request.original_uid:
                self._mailbox.ask_for_folders(await self._mailbox.imap())
        except GatewayError as error:
            return error
        return None

    async def _earlier(self) -> Receipt | None:
        if (receipt := await self._ledger.earlier()) or not self._lasting:
            return receipt
        try:
            return await filing.sent_before(self._mailbox, self._message_id, self._author.senders)
        except GatewayError as error:
            if not self._submission.sent_copy and not self._request.draft_uid:
                return None
            message = f"This call sent nothing, as the Sent folder could not be checked for a repeat. {error.message}"
            raise GatewayError(error.code, message, quoted=error.quoted, cause=error.cause) from None

    async def _send(self, smtp: Connection, imap_login: asyncio.Task[GatewayError | None]) -> Receipt:
        planned = await plan(self._mailbox, self._author, self._request, self._record)
        content, message = await self._approved(planned)
        if self._ask and not await self._ask(await question(self._mailbox, planned, content)):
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
        receipt = self.receipt = Receipt(
            list(message.recipients), self._message_id, warnings=planned.warnings, derived=planned.derived
        )
        smtp.close()
        copy = with_bcc(message.data, planned.outgoing) if self._files_copy else None
        await self._file(planned, content, copy, receipt)
        return receipt

    async def _approved(self, planned: Plan) -> tuple[Content, Approved]:
        outgoing = planned.outgoing
        user = self._author.user
        self._record.recipients, self._record.message_id = [each.bare for each in outgoing.recipients], self._message_id
        if planned.foreign_draft:
            raise GatewayError(
                Code.NOT_ALLOWED,
                "This draft is from another address than this login's sender, so nothing was sent. The person can "
                "send it from their mail program; or `draft` with this draft_uid saves it under the sender.",
            )
        approval.check_send(outgoing, self._author.rights, user)  # before any attachment is downloaded
        content = await compose(self._mailbox, self._author, self._request, planned, self._files)
        data = await asyncio.to_thread(assemble, outgoing, self._message_id, content)
        return content, approval.approve(outgoing, data, self._author.rights, user)

    async def _charge(self, imap_login: asyncio.Task[GatewayError | None]) -> None:
        """Charge the rate of sends. Of the IMAP login's failures, only the rate of calls stops a send."""
        await asyncio.wait([imap_login], timeout=min(_SECONDS_FOR_IMAP_LOGIN, self._mailbox.deadline.seconds_left / 4))
        if imap_login.done() and (error := imap_login.result()) and error.code is Code.RATE_LIMIT_EXCEEDED:
            raise error
        await self._submission.rates.charge("sends", self._author.login.smtp_key, self._author.rights)

    async def _file(self, planned: Plan, content: Content, copy: bytes | None, receipt: Receipt) -> None:
        await self._ledger.sent(receipt)
        try:
            async with asyncio.timeout(_FILING_SECONDS):
                await filing.after_sending(self._mailbox, self._request, planned, content, copy, receipt)
        except Exception as error:  # even a fault of our own must not make a sent mail look unsent
            log.warning("Filing a sent message was cut short", exc_info=error)
            receipt.warnings.append(_STILL_FILING)
        await self._ledger.sent(receipt)
