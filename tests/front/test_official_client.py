"""The MCP SDK's own client does a whole job, on the handshake revisions and on 2026-07-28."""

import asyncio

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.gateway import ALLOW_ALL, COMMAND, clean_env
from tests.support.messages import message

pytestmark = [pytest.mark.servers("dovecot"), pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])]


async def answer_the_mail(client, uid):
    async def call(tool, **arguments):
        result = await client.call_tool(tool, arguments)
        assert not result.is_error, result
        return "\n".join(block.text for block in result.content)

    assert len((await client.list_tools()).tools) == 8
    assert f'"uid":{uid}' in await call("search", subject="Lunch")
    assert "At noon?" in await call("read_message", uid=uid)
    assert '"drafted":true' in await call("draft", in_reply_to=uid, body="Perhaps.")
    assert '"sent":true' in await call("send", in_reply_to=uid, body="**Yes.**")


def assert_answered(user):
    assert [delivery.recipients for delivery in user.deliveries] == [["bob@example.org"]]
    assert [mail["Subject"] for mail in user.messages("Drafts") + user.messages("Sent")] == ["Re: Lunch"] * 2


def test_over_http(gateway, user, mode):
    async def main(uid):
        async with httpx2.AsyncClient(headers=user.headers, trust_env=False) as http:
            transport = streamable_http_client(gateway(*ALLOW_ALL).url, http_client=http)
            async with Client(transport, mode=mode) as client:
                await answer_the_mail(client, uid)

    asyncio.run(main(user.append(message("Lunch", "At noon?"))))
    assert_answered(user)


def test_over_stdio(gateway_env, user, mode, tmp_path):
    async def main(uid):
        arguments = ["serve", "--stdio", *ALLOW_ALL]
        server = StdioServerParameters(
            command=str(COMMAND), args=arguments, env=clean_env(tmp_path, gateway_env | user.env)
        )
        async with Client(server, mode=mode) as client:
            await answer_the_mail(client, uid)

    asyncio.run(main(user.append(message("Lunch", "At noon?"))))
    assert_answered(user)
