"""Checks on one pair of mail servers. Each secret is tried at most once on each, and nothing is changed."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.accounts.login import Credentials, Login
from gateway.accounts.providers import provider_at
from gateway.cli.doctor.reach import certificate_check, reach
from gateway.cli.doctor.report import Check, Status, failed, length_of
from gateway.cli.doctor.trial import tool_trial
from gateway.cli.terminal import printable
from gateway.content.clean import clean
from gateway.errors import Cause, Code, GatewayError
from gateway.front.services import Services
from gateway.imap import connect as imap
from gateway.imap.select import select
from gateway.imap.session import Session
from gateway.mailbox.folders import Folders
from gateway.mailbox.opening import refusal_notes
from gateway.secret import Secret
from gateway.settings.endpoint import Endpoint
from gateway.smtp import connect as smtp

_SOFTWARE = ("Dovecot", "Cyrus", "Courier", "Gimap", "Exchange", "Stalwart", "Zimbra", "DavMail", "Proton", "Coremail")
_SHORT = 3  # characters, of which a capability may have the same by chance
_CERTIFICATE_FAULTS = (Cause.CERTIFICATE_UNTRUSTED, Cause.CERTIFICATE_MISMATCH)


@dataclass
class _Steps:
    """Checks that build on each other: a failure is put down to the step that was running, and ends them."""

    protocol: str
    severity: Status
    step: str = "reach"
    checks: list[Check] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.protocol} {self.step}"

    def passed(self, detail: str, facts: str = "") -> None:
        self.checks.append(Check(self.name, "ok", detail, facts=facts))


class ServerChecks:
    def __init__(self, services: Services, secrets: Sequence[Secret], login: Login | None) -> None:
        self._services = services
        self._secrets = secrets
        self._login = login
        self._imap_rejected = False

    async def run(self, imap_server: Endpoint | None, smtp_server: Endpoint | None, *, sending: bool) -> list[Check]:
        reading = asyncio.create_task(self._imap(imap_server))
        writing = await self._smtp(smtp_server, sending, after=reading) if smtp_server else []
        return await reading + writing

    async def _imap(self, endpoint: Endpoint | None) -> list[Check]:
        if endpoint is None:
            return []
        async with self._steps("IMAP", "fail") as steps:
            session = await reach(self._services.network, endpoint, imap.connect)
            with contextlib.closing(session):
                offers = [*filter(session.greets_as, _SOFTWARE), self._offers(session.capabilities)]
                self._reached(steps, endpoint, session.connection.transport, offers)
                try:
                    if self._login:
                        await self._look_inside(steps, session, self._login)
                finally:
                    if habits := "\n".join(f"The server {habit}." for habit in sorted(session.habits)):
                        steps.checks.append(Check("IMAP habits", "ok", habits, facts=habits))
        return steps.checks

    async def _look_inside(self, steps: _Steps, session: Session, login: Login) -> None:
        credentials = login.credentials
        try:
            await imap.log_in(session, credentials)
        except GatewayError as error:
            self._imap_rejected = error.cause is Cause.WRONG_SECRET
            raise
        steps.passed(_accepted(credentials), f"{credentials.sasl()[0]}\n{self._offers(session.capabilities)}")
        session.begin_call(self._services.settings.max_message_bytes)
        async with tool_trial(self._services, login, session) as trial:
            steps.step = "folders"
            listed = await trial.list_folders()
            steps.passed(listed, listed)
            folders = await trial.folders()
            steps.checks += [self._folder(folders, "drafts"), self._folder(folders, "sent")]
            for steps.step, attempt in ("search", trial.search), ("read", trial.read):
                steps.passed(outcome := await attempt(), outcome)
        steps.step = "inbox"  # last, since some servers behave better once a folder is open
        steps.passed(f"{(await select(session, b'INBOX')).exists:,} messages")
        if notes := refusal_notes(session):
            steps.checks.append(failed("IMAP messages", self._shown(notes[0]), "warn"))

    def _offers(self, names: Iterable[str]) -> str:
        """A server's capabilities or extensions, other than any that might name it or repeat the login."""
        private = [secret.value.upper() for secret in self._secrets]
        private += [self._login.credentials.user.partition("@")[0].upper()] if self._login else []
        plain = (name for name in sorted(map(str.upper, names)) if re.fullmatch(r"[A-Z0-9=+_-]{1,40}", name))
        return " ".join(name for name in plain if not any(len(text) > _SHORT and text in name for text in private))

    def _folder(self, folders: Folders, role: str) -> Check:
        name = f"{role.title()} folder"
        if role in folders.roles:
            return Check(name, "ok", self._shown(folders.roles[role].name))
        if role == "drafts":
            return Check(name, "ok", "none yet: the first draft creates it")
        return Check(name, "warn", "none found", "For copies of sent mail, create a folder named Sent.")

    async def _smtp(self, endpoint: Endpoint, sending: bool, after: asyncio.Task[list[Check]]) -> list[Check]:
        async with self._steps("SMTP", "fail" if sending else "warn") as steps:
            connect = partial(smtp.connect, sender=self._login.sender if self._login else None)
            connection = await reach(self._services.network, endpoint, connect)
            with contextlib.closing(connection):
                client = connection.client
                offers = [*client.esmtp_extensions, *(f"AUTH={method}" for method in client.server_auth_methods)]
                self._reached(steps, endpoint, client.transport, [self._offers(offers)])
                if self._login and sending:
                    await asyncio.wait([after])
                    await self._authenticate(steps, connection, self._login)
        return steps.checks

    async def _authenticate(self, steps: _Steps, connection: smtp.Connection, login: Login) -> None:
        if self._imap_rejected and login.smtp_credentials == login.credentials:
            # Each failure brings this machine's address nearer to a ban.
            detail = "not tried, as IMAP rejected the same secret"
            steps.checks.append(Check(steps.name, "warn", detail, "Correct the IMAP login first."))
        elif not connection.offers_login:
            remedy = (
                "If it is not a relay that trusts this machine, use its submission port (587 or 465), with AUTH on."
            )
            detail = "The server offers no AUTH, so mail would be sent without a login."
            steps.checks.append(Check(steps.name, "warn", detail, remedy, Cause.AUTH_DISABLED))
        else:
            await smtp.authenticate(connection, login.smtp_credentials)
            steps.passed(_accepted(login.smtp_credentials))

    def _reached(
        self, steps: _Steps, endpoint: Endpoint, transport: asyncio.BaseTransport | None, facts: list[str]
    ) -> None:
        assert transport is not None
        provider = provider_at(endpoint.host)
        where = f"{provider.name if provider else 'Not a known provider'}, port {endpoint.port}, {endpoint.security}"
        steps.passed(f"{endpoint}, {endpoint.security}", "\n".join([where, *facts]))
        steps.step = "certificate"
        steps.checks.append(certificate_check(steps.name, transport.get_extra_info("peercert"), self._shown))
        steps.step = "login"

    @contextlib.asynccontextmanager
    async def _steps(self, protocol: str, severity: Status) -> AsyncIterator[_Steps]:
        steps = _Steps(protocol, severity)
        seconds = self._services.settings.call_timeout
        try:
            try:
                async with asyncio.timeout(seconds):
                    yield steps
            except TimeoutError:
                raise GatewayError(Code.TIMEOUT, f"No answer in {seconds:g} seconds. Try again later.") from None
        except GatewayError as error:
            if error.cause in _CERTIFICATE_FAULTS:
                steps.step = "certificate"
            said = self._shown(error.quoted)
            check = failed(steps.name, error.message, severity, cause=error.cause or "", server_said=said)
            steps.checks.append(replace(check, facts=" ".join([error.code, *error.status])))

    def _shown(self, text: str) -> str:
        return shown(text, self._secrets)


def shown(text: str, secrets: Sequence[Secret]) -> str:
    """A server's words, fit to print. Cleaning can join the pieces of a secret, so they are redacted again after it."""
    for tidy in (str, clean):
        text = tidy(text)
        for secret in secrets:
            text = secret.redact(text)
    return printable(text)


def _accepted(credentials: Credentials) -> str:
    kind = "token" if credentials.oauth else "password"
    return f"{credentials.user}, with a {kind} of {length_of(credentials.secret)}"
