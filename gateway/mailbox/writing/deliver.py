"""One send, from the request to the Sent copy.

Rules:
- The order is: log in to SMTP, read the ledger, compose, approve, confirm, charge, envelope, audit line, DATA, mark the
  ledger, final dot, file.
- Before DATA, a deadline or a hang-up cancels the send, and nothing has gone. From then on nothing does, or a large
  mail on a slow line would never go: the call answers with what is known, and the task finishes within its own limits
  and records the outcome.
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
from gateway.errors import Cause, Code, GatewayError, during
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.writing import addressing, filing
from gateway.mailbox.writing.author import Author
from gateway.mailbox.writing.files import Files, local_files
from gateway.mailbox.writing.outgoing import Plan, assemble, compose, plan, question
from gateway.mailbox.writing.repeats import Identity, sent_before
from gateway.mailbox.writing.request import Request
from gateway.monitoring.audit import Audit, Record
from gateway.monitoring.metrics import Metrics
from gateway.policy import approval
from gateway.policy.ledger import Ledger, LedgerEntry, Receipt, still_uploading
from gateway.policy.rates import Rates
from gateway.sessions.call_session import CallSession, Deadline
from gateway.sessions.smtp import SmtpLogins
from gateway.smtp.connect import Connection
from gateway.smtp.submit import announce, commit, connection_broke, outcome_unknown, transmit

log = logging.getLogger(__name__)

_SECONDS_TO_ANSWER = 0.25
_SECONDS_FOR_IMAP_LOGIN = 2
_DATA_SECONDS = 300  # for the upload and the verdict together
_MIN_VERDICT_SECONDS = 30
_FILING_SECONDS = 120
_STILL_FILING = "The mail was sent. Filing it (the Sent copy, its draft) has not finished. Do not send it again."


Ask = Callable[[str], Awaitable[bool]]
"""Puts a yes-or-no question to the person, through their client."""


@dataclass(frozen=True, slots=True)
class Submission:
    """What sending needs that is the same for every call."""

    smtp: SmtpLogins
    ledger: Ledger
    rates: Rates
    audit: Audit
    metrics: Metrics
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
    with during("policy"):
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
    identity = await asyncio.to_thread(Identity.of, author, sender, request, files, key)
    sending = _Sending(submission, mailbox, author, request, files, identity, ask, record)

    task = session.run_detached(sending.run(session.caller_address))
    try:
        await asyncio.wait([task], timeout=session.deadline.seconds_left - _SECONDS_TO_ANSWER)
    except asyncio.CancelledError:
        # Only a hang-up in mid-send is passed on. Otherwise the answer and the audit line must give the outcome.
        if session.deadline.seconds_left > _SECONDS_TO_ANSWER and not task.done():
            raise
    finally:
        if not sending.committed:
            sending.abandoned = True
            task.cancel()
    if task.done():
        return task.result()
    if sending.receipt:
        return _unfiled(sending.receipt)
    if sending.failure:
        raise sending.failure
    if sending.committed:
        raise outcome_unknown(Cause.DEADLINE) if sending.step == "smtp end of data" else still_uploading(Cause.DEADLINE)
    message = "A mail server was too slow. This call sent nothing: it is safe to repeat it."
    raise GatewayError(Code.TIMEOUT, message, cause=Cause.DEADLINE, step=sending.step)


def _unfiled(receipt: Receipt) -> Receipt:
    return replace(receipt, warnings=[*receipt.warnings, _STILL_FILING])


class _Sending:
    """The part of a send that goes on when its call has ended."""

    def __init__(
        self,
        submission: Submission,
        mailbox: Mailbox,
        author: Author,
        request: Request,
        files: Files,
        identity: Identity,
        ask: Ask | None,
        record: Record,
    ) -> None:
        self.committed = False  # DATA has begun, so the call's end no longer cancels it
        self.abandoned = False  # the call ended before that
        self.step = "smtp login"  # how far it has come, for the log
        self.receipt: Receipt | None = None
        self.failure: GatewayError | None = None  # since DATA began; known before the ledger has been corrected
        self._submission, self._mailbox, self._author = submission, mailbox, author
        self._request, self._files, self._ask, self._record = request, files, ask, record
        self._identity = identity
        self._sent_as = ""  # the Message-ID, if the server has named one
        self._smtp_host = author.login.require_smtp().host
        provider = provider_at(self._smtp_host)
        self._files_copy = submission.sent_copy and not (provider and provider.files_sent_copy)

    async def run(self, caller_address: str) -> Receipt:
        login, identity = self._author.login, self._identity
        imap_login = asyncio.create_task(self._log_in_to_imap())
        try:
            with closing(await self._submission.smtp.open(login, caller_address)) as smtp:
                self.step = "ledger"
                patience = self._mailbox.deadline.seconds_left - 3 * _SECONDS_TO_ANSWER
                async with self._submission.ledger.entry(
                    self._smtp_host, login.smtp_key, identity.content, identity.key, patience
                ) as entry:
                    receipt = await self._earlier(entry) or await self._send(smtp, entry, imap_login)
        except GatewayError as error:
            error.step = error.step or self.step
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
            if self._files_copy or self._identity.short_id or request.original_uid:
                self._mailbox.ask_for_folders(await self._mailbox.imap())
        except GatewayError as error:
            return error
        return None

    async def _earlier(self, entry: LedgerEntry) -> Receipt | None:
        """The receipt of the same send before, from the ledger or else from the Sent folder."""
        if (receipt := await entry.earlier()) or not self._identity.short_id:
            return receipt
        self.step = "sent folder"
        try:
            return await sent_before(self._mailbox, self._author, self._request, self._identity)
        except GatewayError as error:
            if error.cause is Cause.KEY_REUSED:
                raise
            if not self._submission.sent_copy and not self._request.draft_uid:
                return None
            message = f"This call sent nothing, as the Sent folder could not be checked for a repeat. {error.message}"
            raise error.reworded(message) from None

    async def _send(
        self, smtp: Connection, entry: LedgerEntry, imap_login: asyncio.Task[GatewayError | None]
    ) -> Receipt:
        self.step = "compose"
        planned = await plan(self._mailbox, self._author, self._request, self._record)
        content, message = await self._approved(planned)
        self.step = "confirm"
        if self._ask and not await self._ask(await question(self._mailbox, planned, content)):
            raise GatewayError(Code.NOT_ALLOWED, "The person declined, so nothing was sent. Ask them what to change.")
        self.step = "rates"
        await self._charge(imap_login)
        if earlier := await self._hand_over(smtp, entry, message):
            return earlier
        message_id = self._sent_as or self._identity.message_id
        receipt = self.receipt = Receipt(
            list(message.recipients), message_id, warnings=planned.warnings, derived=planned.derived
        )
        smtp.close()
        await entry.sent(_unfiled(receipt))  # what a repeat is told, should we die now
        await self._file(planned, content, message, receipt)
        await entry.sent(receipt)
        return receipt

    async def _hand_over(self, smtp: Connection, entry: LedgerEntry, message: Approved) -> Receipt | None:
        """Give the server the message. If another call has sent it meanwhile, return that one's receipt instead."""
        self.step = "smtp envelope"
        await announce(smtp, message)
        self.step = "audit"
        await self._submission.audit.sending(self._record)
        if self.abandoned:  # a library's own timeout can swallow a cancellation
            raise asyncio.CancelledError
        self.committed = entry.uploading = True
        deadline = Deadline.after(_DATA_SECONDS)
        may_have_gone = False
        try:
            if earlier := await self._upload_and_mark(smtp, entry, message, deadline):
                return earlier
            self.step, may_have_gone = "smtp end of data", True
            self._sent_as = await commit(smtp, max(deadline.seconds_left, _MIN_VERDICT_SECONDS))
        except GatewayError as error:
            self.failure = error
            may_have_gone = may_have_gone and error.code is Code.SEND_OUTCOME_UNKNOWN
            raise
        finally:
            if not may_have_gone:
                await entry.not_sent()
        return None

    async def _upload_and_mark(
        self, smtp: Connection, entry: LedgerEntry, message: Approved, deadline: Deadline
    ) -> Receipt | None:
        """Send all of DATA but the final dot, then mark the ledger. Returns what `LedgerEntry.begin` does."""
        try:
            async with asyncio.timeout_at(deadline.at):
                self.step = "smtp data"
                await transmit(smtp, message)
                self.step = "ledger"
                return await entry.begin()
        except TimeoutError as late:
            raise connection_broke(late) from None
        finally:
            entry.uploading = False

    async def _approved(self, planned: Plan) -> tuple[Content, Approved]:
        outgoing = planned.outgoing
        user = self._author.user
        self._record.recipients = [each.bare for each in outgoing.recipients]
        self._record.message_id = self._identity.message_id
        if planned.foreign_draft:
            raise GatewayError(
                Code.NOT_ALLOWED,
                "This draft is from another address than this login's sender, so nothing was sent. The person can "
                "send it from their mail program; or `draft` with this draft_uid saves it under the sender.",
            )
        approval.check_send(outgoing, self._author.rights, user)  # before any attachment is downloaded
        content = await compose(self._mailbox, self._author, self._request, planned, self._files, self._record)
        data = await asyncio.to_thread(assemble, outgoing, self._identity.message_id, content)
        return content, approval.approve(outgoing, data, self._author.rights, user)

    async def _charge(self, imap_login: asyncio.Task[GatewayError | None]) -> None:
        """Charge the rate of sends. Of the IMAP login's failures, only the rate of calls stops a send."""
        await asyncio.wait([imap_login], timeout=min(_SECONDS_FOR_IMAP_LOGIN, self._mailbox.deadline.seconds_left / 4))
        if imap_login.done() and (error := imap_login.result()) and error.code is Code.RATE_LIMIT_EXCEEDED:
            raise error
        await self._submission.rates.charge("sends", self._author.login.smtp_key, self._author.rights)

    async def _file(self, planned: Plan, content: Content, message: Approved, receipt: Receipt) -> None:
        try:
            copy = with_bcc(message.data, planned.outgoing) if self._files_copy else None
            async with asyncio.timeout(_FILING_SECONDS):
                await filing.after_sending(self._mailbox, self._request, planned, content, copy, receipt)
        except Exception as error:  # even a fault of our own must not make a sent mail look unsent
            log.warning("Filing a sent message was cut short", exc_info=error)
            receipt.warnings.append(_STILL_FILING)
        self._record.destination = receipt.sent_folder
        if not self._files_copy:
            self._record.sent_copy = "by_server" if self._submission.sent_copy else "off"
        elif receipt.sent_folder:
            self._record.sent_copy = "filed"
        else:
            self._record.sent_copy = "lost"
            self._submission.metrics.sent_copy_lost()
