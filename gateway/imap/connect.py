"""Opens a secured IMAP connection, and logs it in."""

import asyncio
import base64
from collections.abc import Callable

from gateway import __version__
from gateway.accounts.login import Credentials
from gateway.accounts.refusals import is_throttling, login_failure, login_refusal, server_busy
from gateway.errors import Cause
from gateway.imap.habits import Habit
from gateway.imap.protocol import Connection, Exchange
from gateway.imap.reply import Reply
from gateway.imap.responses import Response
from gateway.imap.session import Pending, Session
from gateway.net.failures import cause_of, connection_failure
from gateway.net.network import Network
from gateway.settings.endpoint import Endpoint

_TLS_SHUTDOWN_SECONDS = 2
# After a failed login, a server would read the text of such a literal as a command.
_UNASKED_LITERALS = {"LITERAL+", "LITERAL-"}


async def connect(network: Network, endpoint: Endpoint) -> Session:
    """Open a connection that is secured and knows its capabilities, but is not logged in."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + network.connect_timeout
    sock = await network.dial(endpoint)
    session = Session(Connection(endpoint))
    try:
        async with asyncio.timeout_at(deadline):
            if endpoint.security == "tls":
                await loop.create_connection(
                    lambda: session.connection,
                    sock=sock,
                    ssl=network.tls(endpoint.ca_file),
                    server_hostname=endpoint.host,
                    ssl_shutdown_timeout=_TLS_SHUTDOWN_SECONDS,
                )
            else:
                await loop.create_connection(lambda: session.connection, sock=sock)
            await _greeting(session)
            if endpoint.security == "starttls":
                await _start_tls(session, network)
            await _learn_capabilities(session)
    except BaseException as error:
        silent = session.connection.transport and not session.connection.greeting.status
        cause = Cause.NO_GREETING if silent and isinstance(error, TimeoutError) else cause_of(error)
        session.connection.fail(failure := connection_failure(endpoint, cause))
        if isinstance(error, OSError):
            raise failure from None
        raise
    return session


async def log_in(session: Session, credentials: Credentials, go_ahead: Callable[[], None] | None = None) -> None:
    """Log in, with one attempt and one mechanism, so that a wrong password is one failure on the server.

    `go_ahead` is called before the verdict if reads may be written behind the login, which saves them a round trip.
    That takes a password that worked last time, and a server that has run such a command before. A token will not do:
    it is refused with a challenge, whose answer the next command would be taken for.
    """
    facts, habits = session.facts, session.habits
    answer = _authenticate(session, credentials)
    session.capabilities.clear()  # they change with the login, and its reply usually names the new ones
    known = facts.capabilities if session.greets_as("Dovecot") and not credentials.oauth else frozenset()
    trying = "NAMESPACE" in known and Habit.TRIED_BEHIND_LOGIN not in habits
    ahead = False
    if go_ahead and known and Habit.RUNS_COMMANDS_BEHIND_LOGIN in habits:
        ahead = True
        session.capabilities.update(known - _UNASKED_LITERALS)
        _introduce(session)
        go_ahead()
    elif trying:
        _try_behind_login(session)
    reply = await answer
    if not reply.ok:
        facts.capabilities = frozenset()
        raise reply.noted_in(login_refusal(session.connection.endpoint, credentials, reply.text))
    if trying:
        habits.add(Habit.TRIED_BEHIND_LOGIN)
    if not ahead:
        await _learn_capabilities(session)
        _introduce(session)
    facts.capabilities = frozenset(session.capabilities)


def _introduce(session: Session) -> None:
    if "ID" in session.capabilities:  # NetEase and Coremail open no folder without it
        session.precede("ID", [b"name", b"mail-gateway", b"version", __version__.encode()])


def _try_behind_login(session: Session) -> None:
    """Send a command that needs a login and that nobody waits for, and note whether it is run.

    Only Dovecot is tried. Stalwart would refuse it and Courier lose it, but Cyrus would misread what follows.
    """

    def note(status: Response) -> None:
        if status.kind == "OK":
            session.habits.add(Habit.RUNS_COMMANDS_BEHIND_LOGIN)

    session.connection.submit(Exchange("NAMESPACE", (), on_status=note), [b"NAMESPACE\r\n"])


def _authenticate(session: Session, credentials: Credentials) -> Pending[Reply]:
    offered = session.capabilities
    mechanism, response = credentials.sasl()
    if not credentials.oauth:
        # LOGIN takes one round trip everywhere, but servers disagree on what its non-ASCII bytes mean.
        can_login = "LOGINDISABLED" not in offered
        if can_login and ("AUTH=PLAIN" not in offered or ("SASL-IR" not in offered and response.isascii())):
            return session.send("LOGIN", credentials.user.encode(), credentials.secret.value.encode())
        if "AUTH=PLAIN" not in offered:
            cause = Cause.OAUTH_NEEDED if "AUTH=XOAUTH2" in offered else Cause.AUTH_DISABLED
            raise login_failure(session.connection.endpoint, cause)
    command, initial = f"AUTHENTICATE {mechanism}".encode(), base64.b64encode(response) + b"\r\n"
    pieces = [command + b" " + initial] if "SASL-IR" in offered else [command + b"\r\n", initial]
    return session.reply_to(session.connection.submit(Exchange("AUTHENTICATE", ()), pieces))


async def _greeting(session: Session) -> None:
    greeting = await session.reply_to(session.connection.greeting)
    # PREAUTH would skip STARTTLS, and would open a mailbox without checking the caller's secret.
    if not greeting.ok:
        endpoint = session.connection.endpoint
        busy = is_throttling(greeting.text)
        raise greeting.noted_in(server_busy(endpoint) if busy else connection_failure(endpoint, Cause.PROTOCOL))


async def _start_tls(session: Session, network: Network) -> None:
    connection, endpoint = session.connection, session.connection.endpoint
    if not (await session.send("STARTTLS")).ok:
        raise connection_failure(endpoint, Cause.NO_STARTTLS)
    if not session.idle:
        raise connection_failure(endpoint, Cause.PROTOCOL)
    session.capabilities.clear()
    secured = await asyncio.get_running_loop().start_tls(
        connection.transport,
        connection,
        network.tls(endpoint.ca_file),
        server_hostname=endpoint.host,
        ssl_shutdown_timeout=_TLS_SHUTDOWN_SECONDS,
    )
    assert secured is not None
    connection.transport = secured


async def _learn_capabilities(session: Session) -> None:
    if not session.capabilities:
        (await session.send("CAPABILITY")).require("list its capabilities")
