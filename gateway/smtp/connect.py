"""Opens a secured SMTP connection, and logs it in."""

import asyncio
import base64
import contextlib
import re

from aiosmtplib import SMTP, SMTPException, SMTPResponse, SMTPResponseException

from gateway.accounts.login import Credentials
from gateway.accounts.refusals import is_throttling, login_failure, login_refusal, server_busy
from gateway.address import Address
from gateway.errors import Cause
from gateway.net.failures import cause_of, connection_failure
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint

_MAX_COMMAND = 500
_NO_NAME = "mail-gateway.invalid"
_ENHANCED_STATUS = re.compile(r"[245]\.[0-9]{1,3}\.[0-9]{1,3}\b")
_CHALLENGE, _AUTHENTICATED = 334, 235


class Connection:
    """A connection to an SMTP server. aiosmtplib's own timeouts are off: whoever uses a connection bounds the time."""

    def __init__(self, endpoint: Endpoint, client: SMTP) -> None:
        self.endpoint = endpoint
        self.client = client

    @property
    def offers_login(self) -> bool:
        return self.client.supports_extension("auth")

    def close(self) -> None:
        """Say QUIT and hang up.

        Nothing is awaited. In the middle of a message QUIT is one more line of it, and the server drops them all.
        """
        if self.client.protocol:
            with contextlib.suppress(SMTPException):
                self.client.protocol.write(b"QUIT\r\n")
        self.client.close()


async def connect(network: Network, endpoint: Endpoint, sender: Address | None = None) -> Connection:
    """A connection that is secured and knows the server's extensions, but is not logged in.

    It greets with the sender's domain. Google's relay refuses an address literal, and the machine's own name would
    stand in each Received header.
    """
    deadline = asyncio.get_running_loop().time() + network.connect_timeout
    sock = await network.dial(endpoint)
    client = SMTP(
        sock=sock,
        hostname=endpoint.host,
        local_hostname=sender.domain if sender else _NO_NAME,
        use_tls=endpoint.security == "tls",
        start_tls=False,  # the default would go on in the clear where STARTTLS is stripped
        tls_context=network.tls(endpoint.ca_file),
        timeout=None,
    )
    greeted = False
    try:
        async with asyncio.timeout_at(deadline):
            await client.connect()
            greeted = True
            await client.ehlo()
            if endpoint.security == "starttls":
                if not client.supports_extension("starttls"):
                    raise connection_failure(endpoint, Cause.NO_STARTTLS)
                await client.starttls()
                await client.ehlo()
    except BaseException as error:
        client.close()
        if isinstance(error, SMTPResponseException):
            busy = error.code // 100 == 4 or is_throttling(error.message)
            failure = server_busy(endpoint) if busy else connection_failure(endpoint, Cause.PROTOCOL)
            raise failure.with_status(status_of(error)) from None
        if isinstance(error, TimeoutError):
            raise connection_failure(endpoint, Cause.UNREACHABLE if greeted else Cause.NO_GREETING) from None
        if isinstance(error, OSError | SMTPException):
            raise connection_failure(endpoint, cause_of(error.__cause__ or error)) from None
        raise
    return Connection(endpoint, client)


async def authenticate(connection: Connection, credentials: Credentials) -> None:
    """Log in, with one attempt and one mechanism, so that a wrong password is one failure on the server."""
    endpoint = connection.endpoint
    try:
        reply = await _converse(connection.client, _login_lines(connection, credentials))
    except SMTPException as error:
        raise connection_failure(endpoint, Cause.DROPPED if isinstance(error, OSError) else Cause.PROTOCOL) from None
    if reply.code // 100 == 4:
        raise server_busy(endpoint).with_status(status_of(reply))
    if reply.code != _AUTHENTICATED:
        raise login_refusal(endpoint, credentials, reply.message).with_status(status_of(reply))


def status_of(reply: SMTPResponse | SMTPResponseException) -> str:
    """A reply's codes without its words, such as "451 4.7.1"."""
    if not 200 <= reply.code < 600:
        return "malformed"
    enhanced = _ENHANCED_STATUS.match(reply.message)
    return f"{reply.code} {enhanced[0]}" if enhanced else str(reply.code)


def _login_lines(connection: Connection, credentials: Credentials) -> list[bytes]:
    """The command, then the answer to each challenge."""
    offered = connection.client.server_auth_methods
    mechanism, response = credentials.sasl()
    if mechanism.lower() in offered:
        command, encoded = f"AUTH {mechanism}".encode(), base64.b64encode(response)
        lines = [command + b" " + encoded] if len(command + encoded) < _MAX_COMMAND else [command, encoded]
        return [*lines, b""]  # XOAUTH2 sends its complaint as a challenge, and refuses only once that is answered
    if not credentials.oauth and "login" in offered:
        return [b"AUTH LOGIN", *(base64.b64encode(s.encode()) for s in (credentials.user, credentials.secret.value))]
    raise login_failure(connection.endpoint, Cause.OAUTH_NEEDED if "xoauth2" in offered else Cause.AUTH_DISABLED)


async def _converse(client: SMTP, lines: list[bytes]) -> SMTPResponse:
    for line in lines:
        reply = await client.execute_command(line)
        if reply.code != _CHALLENGE:
            break
    return reply
