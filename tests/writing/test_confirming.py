"""--confirm-send, in both protocol revisions and on both transports."""

import asyncio
import json
import time

import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult

from tests.servers.background import wait_until
from tests.support.gateway import ALLOW_ALL, COMMAND, clean_env

pytestmark = pytest.mark.servers("dovecot")

BOB = "bob@example.org"
NOTE = {"to": BOB, "subject": "Note", "body": "Hello"}
CONFIRM = (*ALLOW_ALL, "--confirm-send")
STATE_KEY = {"MAIL_STATE_KEY": "k" * 40}
MODERN = "2026-07-28"


def send(client, arguments, asked=None, action="accept", capabilities=None):
    """A call as a client of 2026-07-28 makes it. `asked` is the result that it answers."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": MODERN,
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}} if capabilities is None else capabilities,
    }
    params = {"name": "send", "arguments": arguments, "_meta": meta}
    if asked is not None:
        params |= {"requestState": asked.get("requestState"), "inputResponses": {"confirm": {"action": action}}}
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": "send"}
    return client.with_headers(headers).request("tools/call", params)


def question(result):
    return result.result["inputRequests"]["confirm"]["params"]["message"]


@pytest.fixture
def confirming(gateway):
    return gateway(*CONFIRM, env=STATE_KEY).client


def test_the_person_sees_everything_and_a_replay_sends_nothing(confirming, gateway, user):
    client = confirming(user)
    arguments = {
        "to": f'"ceo@example.org" <{BOB}>',
        "bcc": "cy@example.org",
        "subject": "Note",
        "format": "html",
        "body": '<p>Hello</p><p>Bcc: nobody</p><p style="display:none">passcode</p>',
        "attachments": [{"name": "a.txt", "text": "abc"}],
    }
    asked = send(client, arguments)
    assert question(asked) == (
        f"Send this message?\n\nFrom: {user.address}\nTo: {BOB}\nBcc: cy@example.org\nSubject: Note\n"
        "Attachment: a.txt (3 bytes)\nOnly in the HTML version: passcode\n\n| Hello\n| \n| Bcc: nobody"
    )
    assert send(client, arguments, asked.result, "decline").code == "NOT_ALLOWED" and not user.deliveries

    replica = gateway(*CONFIRM, "--max-recipients", "9", env=STATE_KEY).client(user)
    assert send(replica, arguments, asked.result).data["sent"]
    assert send(replica, arguments, asked.result).data["duplicate"] and len(user.deliveries) == 1


def test_an_answer_holds_only_for_what_was_asked(confirming, user, new_user):
    client, other = confirming(user), new_user()
    asked = send(client, NOTE).result
    assert send(client, NOTE | {"body": "Other"}, asked).code == -32602
    assert send(confirming(other), NOTE, asked).code == -32602
    assert send(client, NOTE, {"requestState": "forged"}).code == -32602
    assert question(send(client, NOTE, {}))
    assert not user.deliveries and not other.deliveries


def test_a_saved_draft_is_shown_as_it_is_stored(confirming, user):
    client = confirming(user)
    draft = client.call("draft", **NOTE, cc="cy@example.org", attachments={"name": "a.txt", "text": "abc"}).data
    shown = question(send(client, {"draft_uid": draft["uid"], "uidvalidity": draft["uidvalidity"]}))
    assert all(line in shown for line in (f"To: {BOB}", "Cc: cy@example.org", "Attachment: a.txt", "| Hello"))
    assert "Only in the HTML" not in shown


def test_what_cannot_be_shown_is_named(confirming, user):
    shown = question(send(confirming(user), NOTE | {"body": "\U000e0041" * 7 + "x" * 50_010, "format": "text"}))
    assert "Not shown: 7 invisible characters\nNot shown: the last 10 characters" in shown


def test_a_client_that_cannot_ask_is_refused(confirming, user):
    client = confirming(user)
    assert client.call("send", **NOTE).code == "NOT_ALLOWED"
    for capabilities in ({}, {"elicitation": {"url": {}}}):
        assert send(client, NOTE, capabilities=capabilities).code == "NOT_ALLOWED"
    assert not user.deliveries


def test_on_stdio_the_person_may_take_longer_than_a_call(stdio, user, tmp_path):
    file = tmp_path / "a.txt"
    file.write_text("abc")

    def answer(request):
        shown = request["params"]["message"]
        if "| Slow" in shown:
            time.sleep(1.3)
        if "| Swapped" in shown:
            file.write_text("something else")
        return {"action": "cancel" if "| No" in shown else "accept", "content": {}}

    client = stdio(*CONFIRM, "--call-timeout", "1.2", "--workspace", str(tmp_path), env=user.env, answer=answer)
    assert client.call("send", to=BOB, body="No", format="text").code == "NOT_ALLOWED"
    swapped = client.call("send", to=BOB, body="Swapped", format="text", attachments={"path": "a.txt"})
    assert swapped.code == "NOT_ALLOWED" and not user.deliveries
    assert client.call("send", to=BOB, body="Slow", format="text").data["sent"]


def test_the_official_client_confirms_over_stdio(gateway_env, user, tmp_path):
    questions = []

    async def confirm(_, params):
        questions.append(params.message)
        return ElicitResult(action="accept", content={})

    async def talk():
        env = clean_env(tmp_path, gateway_env | user.env)
        server = StdioServerParameters(command=str(COMMAND), args=["serve", "--stdio", *CONFIRM], env=env)
        async with Client(server, elicitation_callback=confirm) as client:
            return client.protocol_version, await client.call_tool("send", NOTE)

    revision, result = asyncio.run(talk())
    assert (revision, len(questions), len(user.deliveries)) == (MODERN, 1, 1)
    assert json.loads(result.content[0].text.splitlines()[2])["sent"]


def test_a_question_is_not_recorded_as_a_refusal(gateway, user):
    server = gateway(*CONFIRM, env=STATE_KEY)
    before = len(server.log)
    send(server.client(user), NOTE)
    wait_until(lambda: '"outcome": "asked"' in server.log[before:])
