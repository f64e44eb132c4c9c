"""The Python SDK's client, given only the gateway's address."""

import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.signin.support import PASSWORD, REDIRECT, answer_of, fill_in, new_browser, submit

pytestmark = pytest.mark.servers("dovecot")


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_it_signs_in_and_does_so_again_when_the_sign_in_has_ended(gateway, user, mode):
    server, storage, answers = gateway(*PASSWORD), Storage(), []

    async def open_page(url):
        browser = new_browser()
        answers.append(answer_of(submit(browser, browser.get(url), **fill_in(user))))

    async def callback():
        return AuthorizationCodeResult(**answers[-1])

    async def run():
        metadata = OAuthClientMetadata(client_name="Python", redirect_uris=[REDIRECT])
        auth = OAuthClientProvider(server.url, metadata, storage, open_page, callback)
        async with (
            httpx2.AsyncClient(auth=auth, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(server.url, http_client=http), mode=mode) as client,
        ):
            first = await client.call_tool("list_folders", {})
            own = {"client_id": storage.client.client_id, "client_secret": storage.client.client_secret}
            new_browser().post(server.url.replace("/mcp", "/revoke"), data=own | {"token": storage.tokens.access_token})
            return first, await client.call_tool("list_folders", {})

    assert all(user.address in result.content[0].text for result in asyncio.run(run()))
    assert len(answers) == 2
