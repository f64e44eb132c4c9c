r"""The test rig. Everything is synchronous, and every server is a real one on loopback.

    from tests.support.messages import message

    def test_reading_leaves_a_message_unread(client, user):
        uid = user.append(message("Lunch", "At noon?", attachments=[("menu.txt", "Soup")]))
        result = client.call("read_message", uid=uid)
        assert result.data["headers"]["subject"] == "Lunch" and "noon" in result.texts[0]
        assert user.flags(uid) == set()

A test that uses `client`, `user`, `new_user` or `imap` runs once on each IMAP server: embedded, dovecot, cyrus.
`@pytest.mark.servers("dovecot")` narrows that (`pytestmark` does it for a file), as does `-k dovecot`. Narrow whatever
is not about IMAP. The mark can also name "courier", and the imitations "gmail" and "stalwart". Unmarked tests of
TOOL_TESTS run on those too; `--also gmail` adds one to the rest, and `--postfix` puts Postfix in the place of `smtp`.
A server that is not installed skips its tests, or with CI=true fails them.

Users (support/user.py)
    user            fresh, with Drafts, Sent, Trash, Junk and Archive: .address .password .token (XOAUTH2; Dovecot and
                    SMTP) .headers .login_headers .env .deliveries .login_attempts .via(imap=, smtp=)
                    .append(bytes, folder, flags, date) -> uid  .create(name) -> real name  .remove(name)  .folders()
                    .uids(folder) .uidvalidity(folder) .flags(uid, folder) .add_flags(uid, flags) .raw(uid, folder)
                    .messages(folder) -> parsed  .folder("Sent") -> "INBOX.Sent" on Cyrus, else "Sent"
    new_user        new_user(address=, password=, imap=a server, smtp=a server)

Gateways (support/gateway.py, clients.py, results.py)
    client          `user` on a shared gateway with ALLOW_ALL: sending to @example.org, organize and delete
                    .call(tool, **arguments) .tools() .resource() .request(method, params) .with_headers({...})
                    .http(method, path)
    a result        .data (the Computed object) .texts .images .frames .code (None, "NOT_ALLOWED", -32040) .text .status
    connect         connect(user, headers=None): a client like `client`, for any user or route
    counting        the same, for a test that counts round trips
    gateway         gateway(*flags, env={}): shared by all tests that ask for the same
                    .client(user, headers) .url .port .log .process
    start_gateway   the same, but this test's own: to signal it, or where flags name this test's files or ports
    stdio           stdio(*flags, env=user.env, answer=None): a client of its own `serve --stdio`, with .log
    gateway_env     what all three start from: the CA, no rates, IMAP_* (Dovecot, else embedded), SMTP_*, and
                    MAIL_HOST_ALLOW for every port of the rig. Flags win over it, and env={"NAME": None} unsets.
                    For other commands: run_command("doctor", "--json", env=gateway_env | user.env)

Servers (servers/). Each mail server has the endpoints .tls .starttls .plain, with .host .port .security
    imap            the server of this run of the test: .name .prefix .separator
    dovecot         dovecot(hide=("MOVE", "UIDPLUS") or EXTENSIONS, folders=(), special_use=False, prefix="INBOX.",
                    config=""), shared: connect(new_user(imap=dovecot(hide=("MOVE",))))
    smtp            .deliveries (.sender .recipients .data .message) .attempts .refuse(address)
                    .fail("AUTH" | "MAIL" | "RCPT" | "DATA" | "ACCEPTED", reply, stall=seconds, drop=True)
    relay           wire = relay(imap or smtp, delay=0.02); connect(user.via(imap=wire)). It sees clear text, unless
                    given an endpoint such as imap.starttls. .round_trips .bytes_down .sent .writes .connections
                    .open_connections .reset() .cut(3 or b"UID MOVE", after=True, say=b"") .stall(...) .inject(...)
    scripted        fake = scripted({"^SELECT": ["* 1 EXISTS", "$tag OK"], "FETCH": DROP}); user.via(imap=fake). With
                    upstream=imap.plain it is a proxy, with rewrite_command= and rewrite_reply=. .commands
    redis           this test's own: .url .port .stop()
    ca              .file .server_file .client_context .server_context .context_for(name)

Chromium (support/browser.py). It reaches only loopback. `asyncio.run` fails in a test file that has opened it
    browser         Playwright's Browser, one for each test file
    page            a new page with its own cookies. To render mail, which must fetch nothing, use mail_page(browser)

Also: `corpus` (its path, or a skip; support/corpus.py has CORPUS and needs_corpus), `wait_until` in
servers/background.py and `free_port` in servers/ports.py.
"""

import contextlib
import functools
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.servers.background import NotInstalled
from tests.servers.certificates import Authority
from tests.servers.courier import Courier
from tests.servers.cyrus import Cyrus
from tests.servers.dovecot import Dovecot
from tests.servers.embedded import Embedded
from tests.servers.gmail import Gmail
from tests.servers.ports import HOST, Endpoint, block
from tests.servers.postfix import Postfix
from tests.servers.redis import Redis
from tests.servers.relay import Relay
from tests.servers.scripted import ScriptedImap
from tests.servers.smtp import Smtp
from tests.servers.stalwart import Stalwart
from tests.support.browser import chromium
from tests.support.corpus import CORPUS
from tests.support.gateway import ALLOW_ALL, NO_RATES, Gateway, StdioGateway
from tests.support.user import User

IMAP_SERVERS = {server.name: server for server in (Embedded, Dovecot, Cyrus, Courier, Gmail, Stalwart)}
USUAL_SERVERS = ("embedded", "dovecot", "cyrus")
# These say what the tools do, so their unmarked tests run on every server.
TOOL_TESTS = {
    f"test_{name}.py"
    for name in ("folders", "search", "thread", "waiting", "read_message", "read_attachment", "drafts", "organize")
}

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--also", action="append", default=[], choices=IMAP_SERVERS, help="one more IMAP server to run on")
    parser.addoption("--postfix", action="store_true", help="send through Postfix, which cannot be told to fail")


def pytest_configure(config):
    config.addinivalue_line("markers", f"servers(*names): run only on these of {', '.join(IMAP_SERVERS)}")


def pytest_generate_tests(metafunc):
    if "imap" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("servers")
        usual = IMAP_SERVERS if metafunc.definition.path.name in TOOL_TESTS else USUAL_SERVERS
        wanted = marker.args if marker else (*usual, *metafunc.config.getoption("also"))
        metafunc.parametrize("imap", [name for name in IMAP_SERVERS if name in wanted], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    with _skip_if_not_installed():
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with _skip_if_not_installed():
        return (yield)


@contextlib.contextmanager
def _skip_if_not_installed():
    try:
        yield
    except NotInstalled as missing:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(missing))


@pytest.fixture(autouse=True)
def state_home(tmp_path_factory, monkeypatch):
    """Keeps the store of services that a test builds in its own process out of the developer's state folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))


@pytest.fixture(scope="session")
def shared():
    """shared(kind, *arguments, **options) starts a thing once, and stops it at the end of the run."""
    running = {}
    with contextlib.ExitStack() as stack:

        def start(kind, *arguments, **options):
            key = repr((kind, arguments, sorted(options.items())))
            if key not in running:
                running[key] = stack.enter_context(kind(*arguments, **options))
            return running[key]

        yield start
        for thing in running.values():  # so that they shut down side by side
            if isinstance(thing, Gateway):
                thing.process.terminate()


@pytest.fixture
def own():
    """own(thing) stops it at the end of the test."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def ca(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ca"))


@pytest.fixture
def imap(request, shared, ca):
    return shared(IMAP_SERVERS[request.param], ca)


@pytest.fixture(scope="session")
def dovecot(shared, ca):
    return functools.partial(shared, Dovecot, ca)


@pytest.fixture
def smtp(request, shared, ca):
    server = shared(Postfix if request.config.getoption("postfix") else Smtp, ca)
    yield server
    server.heal()
    server.deliveries.clear()


@pytest.fixture
def redis(own):
    return own(Redis())


@pytest.fixture
def relay(own, ca):
    def start(target, **options):
        if isinstance(target, Endpoint):
            return own(Relay(target, **options))
        return own(Relay(target.plain, tls=ca.server_context, **options))

    return start


@pytest.fixture
def scripted(own, ca):
    return lambda script=None, context=ca.server_context, **options: own(ScriptedImap(context, script, **options))


@pytest.fixture
def new_user(own, imap, smtp):
    def create(address=None, password=None, *, imap=imap, smtp=smtp):
        return own(contextlib.closing(User(imap, smtp, address, password)))

    return create


@pytest.fixture
def user(new_user):
    return new_user()


@pytest.fixture(scope="session")
def gateway_env(shared, ca):
    try:
        configured = shared(Dovecot, ca)
    except NotInstalled:
        configured = shared(Embedded, ca)
    reach = {"MAIL_CA_FILE": str(ca.file), "MAIL_HOST_ALLOW": ",".join(f"{HOST}:{port}" for port in block())}
    return NO_RATES | {"MAIL_TIMEZONE": "UTC"} | reach | configured.tls.env("imap") | shared(Smtp, ca).tls.env("smtp")


@pytest.fixture(scope="session")
def gateway(shared, gateway_env):
    return lambda *flags, env=None: shared(Gateway, *flags, env=gateway_env | (env or {}))


@pytest.fixture
def start_gateway(own, gateway_env):
    return lambda *flags, env=None: own(Gateway(*flags, env=gateway_env | (env or {})))


@pytest.fixture
def stdio(own, gateway_env):
    return lambda *flags, env=None, answer=None: own(StdioGateway(*flags, env=gateway_env | (env or {}), answer=answer))


@pytest.fixture(scope="session")
def connect(gateway):
    return gateway(*ALLOW_ALL).client


@pytest.fixture(scope="session")
def counting(gateway):
    """A gateway learns a server's habits by its port, and ports are reused. So this one never meets a faulty server."""
    return gateway(*ALLOW_ALL, "--log-format", "json").client


@pytest.fixture
def client(connect, user):
    return connect(user)


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("../shared/corpus is absent")
    return CORPUS


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with contextlib.closing(browser.new_page()) as opened:
        yield opened
