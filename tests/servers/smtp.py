"""An SMTP server that demands a login, records what it accepts, and fails on request."""

import asyncio
import base64
import email
import email.policy
import logging
import warnings
from collections import Counter
from dataclasses import dataclass

from aiosmtpd.smtp import MISSING, SMTP, AuthResult

from tests.servers.background import Stoppable, run
from tests.servers.ports import HOST, LOOPBACK, ThreePorts

MECHANISMS = ("PLAIN", "LOGIN", "XOAUTH2")
STEPS = ("EHLO", "AUTH", "MAIL", "RCPT", "DATA", "ACCEPTED")

# aiosmtpd warns of its own deprecated attribute at each login.
logging.getLogger("mail.log").setLevel(logging.ERROR)
warnings.filterwarnings("ignore", module="aiosmtpd")


@dataclass
class Delivery:
    login: str
    sender: str
    recipients: list[str]
    data: bytes
    options: list[str]

    @property
    def message(self):
        return email.message_from_bytes(self.data, policy=email.policy.default)


@dataclass
class Fault:
    step: str
    reply: str | None
    stall: float
    drop: bool
    times: int


class Smtp(ThreePorts, Stoppable):
    """`deliveries` holds what was accepted, and `attempts` counts logins by name. The plain port offers no STARTTLS."""

    def __init__(self, ca, *, size_limit=100_000_000, smtputf8=True, mechanisms=MECHANISMS):
        super().__init__()
        self.deliveries = []
        self.client_names = []  # from EHLO
        self.attempts = Counter()
        self._secrets = {}
        self._refused = {}
        self._faults = []
        self._demands_login = bool(mechanisms)
        self._options = {
            "hostname": HOST,
            "data_size_limit": size_limit,
            "enable_SMTPUTF8": smtputf8,
            "auth_exclude_mechanism": set(MECHANISMS) - set(mechanisms),
            "authenticator": self._check_password,
            # aiosmtpd does not notice implicit TLS. `handle_MAIL` demands the login instead.
            "auth_require_tls": False,
        }
        self._listeners = [
            run(self._listen(self.tls, ca.server_context)),
            run(self._listen(self.starttls, None, tls_context=ca.server_context, require_starttls=True)),
            run(self._listen(self.plain, None)),
        ]

    def add_user(self, name, password, token):
        self._secrets[name] = {"password": password.encode(), "token": token.encode()}

    def refuse(self, recipient, reply="550 5.1.1 No such user"):
        self._refused[recipient] = reply

    def fail(self, step, reply=None, *, stall=0, drop=False, times=1):
        """At `step`, wait `stall` seconds; then hang up, or give `reply`, or with neither go on as usual.

        DATA is after the final dot, with the message not kept. ACCEPTED is after it was kept, before the 250.
        """
        assert step in STEPS
        self._faults.append(Fault(step, reply, stall, drop, times))

    def heal(self):
        self._refused.clear()
        self._faults.clear()

    def stop(self):
        for listener in self._listeners:
            listener.get_loop().call_soon_threadsafe(listener.close)

    async def _listen(self, endpoint, context, **options):
        return await asyncio.get_running_loop().create_server(
            lambda: SMTP(self, **self._options, **options), LOOPBACK, endpoint.port, ssl=context
        )

    async def _fault_at(self, step, server):
        fault = next((fault for fault in self._faults if fault.step == step and fault.times), None)
        if not fault:
            return None
        fault.times -= 1
        await asyncio.sleep(fault.stall)
        if fault.drop:
            server.transport.abort()
            await asyncio.Future()  # aiosmtpd cancels this once it sees that the connection is gone.
        return fault.reply

    def _check(self, login, kind, secret):
        name = login.decode().lower()
        self.attempts[name] += 1
        return AuthResult(success=self._secrets.get(name, {}).get(kind) == secret, handled=False, auth_data=name)

    def _check_password(self, server, session, envelope, mechanism, credentials):
        return self._check(credentials.login, "password", credentials.password)

    async def auth_XOAUTH2(self, server, arguments):
        response = base64.b64decode(arguments[1]) if arguments[1:] else await server.challenge_auth("")
        fields = dict(field.split(b"=", 1) for field in response.split(b"\x01") if field)
        result = self._check(fields[b"user"], "token", fields[b"auth"].removeprefix(b"Bearer "))
        if not result.success:
            await server.challenge_auth('{"status":"401"}')
        return result

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        self.client_names.append(hostname)
        if not self._demands_login:
            responses = [line for line in responses if not line.startswith("250-AUTH")]
        reply = await self._fault_at("EHLO", server)
        return [reply] if reply else responses

    async def handle_AUTH(self, server, session, envelope, arguments):
        return await self._fault_at("AUTH", server) or MISSING

    async def handle_MAIL(self, server, session, envelope, address, options):
        if self._demands_login and not session.authenticated:
            return "530 5.7.0 Authentication required"
        return await self._fault_at("MAIL", server) or MISSING

    async def handle_RCPT(self, server, session, envelope, address, options):
        return await self._fault_at("RCPT", server) or self._refused.get(address, MISSING)

    async def handle_DATA(self, server, session, envelope):
        if reply := await self._fault_at("DATA", server):
            return reply
        self.deliveries.append(
            Delivery(session.auth_data, envelope.mail_from, envelope.rcpt_tos, envelope.content, envelope.mail_options)
        )
        return await self._fault_at("ACCEPTED", server) or "250 2.0.0 Queued"
