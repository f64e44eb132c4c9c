"""The sign-in's settings, and the lifetimes and bounds of what it stores. Time is moved, not waited for."""

import asyncio
import time
from types import SimpleNamespace

import httpx2
import pytest
from authlib.oauth2.rfc6749 import InvalidClientError

from gateway.accounts.oauth.sso import IdentityProvider
from gateway.errors import ConfigError
from gateway.front.signin.clients import Clients
from gateway.monitoring.metrics import Metrics
from gateway.net.network import Network
from gateway.secret import Secret
from gateway.settings.load import load_settings
from gateway.state import sign_ins
from gateway.state.sqlite_store import SqliteStore
from tests.signin.support import BY_DOCUMENT

READ, DAY = frozenset({"mail:read"}), 86400


def settings(imap_host="imap.example.org", **flags):
    return load_settings({"sign_in": "password"} | flags, {"IMAP_HOST": imap_host})


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"bind": "0.0.0.0:1"}, "needs --public-url"),
        ({"public_url": "http://mail.example.org"}, "expected https"),
        ({"public_url": "https://example.org/mail"}, "no path"),
        ({"client_allow": "https:"}, "cannot be allowed"),
        ({"stdio": True}, "needs HTTP"),
        ({"sign_in": "sso"}, "needs --sso-issuer"),
        ({"sso_issuer": "google"}, "without --sign-in sso"),
        ({"sign_in": "sso", "sso_issuer": "Microsoft:Common"}, "own tenant"),
        ({"sign_in": "sso", "sso_issuer": "http://sso.example.org"}, "https://"),
    ],
)
def test_a_bad_setting_is_named(flags, named):
    with pytest.raises(ConfigError, match=named):
        settings(**flags)


@pytest.mark.parametrize(
    "typed", ["mail.example.org", " HTTPS://Mail.Example.org:443/ ", "https://mail.example.org/mcp"]
)
def test_the_public_url_has_one_spelling(typed):
    assert settings(public_url=typed).base_url == "https://mail.example.org"


@pytest.mark.parametrize(
    ("issuer", "supported", "scope", "more"),
    [
        ("Google", ["openid", "email"], "openid email https://mail.google.com/", {"access_type": "offline"}),
        (
            "microsoft:example.org",
            ["openid", "profile", "offline_access"],
            "openid profile offline_access https://outlook.office.com/IMAP.AccessAsUser.All "
            "https://outlook.office.com/SMTP.Send",
            {"prompt": "select_account"},
        ),
    ],
)
def test_the_known_providers_bring_their_mail_scopes(issuer, supported, scope, more):
    provider = IdentityProvider(settings(sign_in="sso", sso_issuer=issuer, sso_client_id="id"), tls=False)
    provider._metadata = {"authorization_endpoint": "https://sso.invalid/", "scopes_supported": supported}
    query = httpx2.URL(asyncio.run(provider.authorization_url("s", "n", "v" * 43, offline=True))).params
    assert dict(query).items() >= {"scope": scope, "code_challenge_method": "S256", **more}.items()


def find_client(client_id, redirect_uri, **flags):
    """The client's name or the error, and the hosts that were looked up. None resolves, so nothing is dialled."""
    looked_up = []

    async def resolver(endpoint):
        looked_up.append(endpoint.host)
        raise OSError

    chosen = settings(**flags)
    clients = Clients(chosen.client_allow, SimpleNamespace(digest=None), Network(chosen, resolver))
    try:
        return asyncio.run(clients.find(client_id, redirect_uri)).name, looked_up
    except InvalidClientError as error:
        return error.error, looked_up


def test_well_known_clients_need_no_fetch_but_get_no_favours():
    for name, client_id, redirect_uri in BY_DOCUMENT:
        assert find_client(client_id, redirect_uri) == (name, [])
    _, claude, callback = BY_DOCUMENT[0]
    assert find_client(claude, f"{callback}/new") == ("invalid_client", ["claude.ai"])
    assert find_client(claude, callback, client_allow="none,loopback") == ("invalid_client", [])


@pytest.fixture
def with_sign_ins(tmp_path, monkeypatch):
    """Runs `await test(sign_ins, wait)`, in which `wait(seconds)` moves the sign-ins' clock."""
    waited = []
    monkeypatch.setattr(sign_ins, "time", SimpleNamespace(time=lambda: time.time() + sum(waited)))

    async def run(test):
        store = SqliteStore(tmp_path, Secret("k"), Metrics())
        try:
            await test(sign_ins.SignIns(store, settings(sign_in_days=2)), waited.append)
        finally:
            await store.close()

    return lambda test: asyncio.run(run(test))


async def connect(stored):
    code = await stored.begin("ann", {}, "Client", "claude.ai", list(READ))
    return await stored.redeem(await stored.open(code, "code"), code, "verifier")


def test_codes_and_access_tokens_expire(with_sign_ins):
    async def test(stored, wait):
        code, tokens = await stored.begin("ann", {}, "Client", "claude.ai", list(READ)), await connect(stored)
        wait(310)
        assert not await stored.open(code, "code") and await stored.open(tokens.access, "access")
        wait(3300)
        assert not await stored.open(tokens.access, "access") and await stored.open(tokens.refresh, "refresh")

    with_sign_ins(test)


def test_a_sign_in_lasts_while_it_is_used(with_sign_ins):
    async def test(stored, wait):
        tokens = await connect(stored)
        for _ in range(3):
            wait(1.5 * DAY)
            tokens = await stored.rotate(await stored.open(tokens.refresh, "refresh"), tokens.refresh, READ)
        wait(3000)
        assert await stored.open(tokens.access, "access")
        wait(2 * DAY - 1000)
        assert await stored.open(tokens.refresh, "refresh"), "a call is a use too"
        wait(2000)
        assert not await stored.open(tokens.refresh, "refresh") and not await stored.of("ann")

    with_sign_ins(test)


@pytest.mark.parametrize(
    "change",
    [
        {"public_url": "https://other.example.org"},
        {"imap_host": "other.example.org"},
        {"sign_in": "sso", "sso_issuer": "google", "sso_client_id": "id"},
    ],
)
def test_a_token_opens_nothing_at_another_gateway_on_the_same_store(with_sign_ins, change):
    async def test(stored, _):
        tokens = await connect(stored)
        assert await sign_ins.SignIns(stored._store, settings()).open(tokens.access, "access")
        assert not await sign_ins.SignIns(stored._store, settings(**change)).open(tokens.access, "access")

    with_sign_ins(test)


def test_editing_the_store_widens_no_scope(with_sign_ins):
    async def test(stored, _):
        tokens = await connect(stored)
        name = f"sign-in:{tokens.access[:22]}"
        await stored._store.set(name, (await stored._store.get(name)).replace("mail:read", "mail:send"), DAY)
        tokens = await stored.rotate(await stored.open(tokens.refresh, "refresh"), tokens.refresh, READ)
        assert (await stored.open(tokens.refresh, "refresh")).scopes == READ

    with_sign_ins(test)


def test_a_user_has_at_most_fifty_sign_ins(with_sign_ins):
    async def test(stored, wait):
        first, second = await connect(stored), await connect(stored)
        await stored.rotate(await stored.open(first.refresh, "refresh"), first.refresh, READ)
        for _ in range(7):
            await asyncio.gather(*(connect(stored) for _ in range(7)))
        assert len(await stored.of("ann")) == 50
        assert await stored.open(first.access, "access") and not await stored.open(second.access, "access")

    with_sign_ins(test)
