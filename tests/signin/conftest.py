"""Fixtures for a password sign-in: the gateway `server`, and a client `app` that has registered there.

For SSO: `provider`, a Dovecot that trusts it, the gateway `sso` before both, and an `employee`.
"""

import tempfile
from pathlib import Path

import pytest

from tests.servers.oidc_provider import OidcProvider
from tests.signin.support import PASSWORD, App
from tests.support.gateway import ALLOW_ALL


@pytest.fixture
def server(gateway):
    return gateway(*PASSWORD)


@pytest.fixture
def app(server):
    return App(server)


@pytest.fixture(scope="session")
def provider(shared):
    return shared(OidcProvider)


@pytest.fixture(scope="session")
def company_imap(provider, dovecot):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield dovecot(token_passdb=provider.dovecot_passdb(Path(folder)))


@pytest.fixture(scope="session")
def sso_env(provider, company_imap):
    return provider.gateway_env | company_imap.tls.env("imap")


@pytest.fixture
def sso(gateway, sso_env):
    return gateway(*ALLOW_ALL, env=sso_env)


@pytest.fixture
def employee(new_user, company_imap):
    return new_user(imap=company_imap)
