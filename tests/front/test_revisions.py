"""What each MCP revision gets over HTTP, and the tool list as a contract.

After changing a listing on purpose: UPDATE_SNAPSHOT=1 pytest tests/front/test_revisions.py, and commit tools.json.
"""

import json
import os
from pathlib import Path

import pytest

from tests.setup.accounts import NO_SERVERS
from tests.support.gateway import ALLOW_ALL
from tests.support.messages import message

pytestmark = pytest.mark.servers("dovecot")

SNAPSHOT = Path(__file__).with_name("tools.json")
STATELESS = "2026-07-28"
REVISIONS = ["2025-06-18", "2025-11-25", STATELESS]
READING = ["list_folders", "search", "read_message", "read_attachment"]
BY_DEFAULT = [*READING, "draft", "send"]
ALL = [*BY_DEFAULT, "organize", "delete"]
ABOUT = {"name": "tests", "version": "1"}


def request(client, revision, method, **params):
    headers = {"MCP-Protocol-Version": revision}
    if revision == STATELESS:
        headers |= {"Mcp-Method": method, "Mcp-Name": params.get("name") or params.get("uri")}
        envelope = {"protocolVersion": revision, "clientInfo": ABOUT, "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{name}": value for name, value in envelope.items()}
    return client.with_headers(headers).request(method, params)


def names(listing):
    return [tool["name"] for tool in listing.result["tools"]]


def arguments(tool):
    return tool["inputSchema"]["properties"]


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_revision_is_agreed_and_lists_tools_without_a_login(connect, revision):
    client = connect()
    if revision == STATELESS:
        assert revision in request(client, revision, "server/discover").result["supportedVersions"]
    else:
        agreed = request(client, revision, "initialize", protocolVersion=revision, capabilities={}, clientInfo=ABOUT)
        assert agreed.result["protocolVersion"] == revision
    assert names(request(client, revision, "tools/list")) == ALL
    assert request(client, revision, "resources/templates/list").result["resourceTemplates"] == []


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_revision_calls_a_tool(client, user, revision):
    uid = user.append(message("Lunch", "At noon?"))
    answer = request(client, revision, "tools/call", name="read_message", arguments={"uid": uid})
    assert answer.status == 200 and "At noon?" in answer.texts[0]
    assert "structuredContent" not in answer.result


@pytest.mark.parametrize("revision", REVISIONS)
def test_a_revision_gets_401_for_a_wrong_password(client, revision):
    answer = request(client.with_headers({"X-Mail-Password": "wrong"}), revision, "tools/call", name="list_folders")
    assert (answer.status, answer.code) == (401, -32040)
    assert answer.json["id"] is not None and "password" in answer.error["message"]
    assert answer.headers["WWW-Authenticate"].startswith("Bearer")


def test_what_differs_by_user_may_not_be_cached(start_gateway, new_user, tmp_path):
    ann, bob = new_user(), new_user()
    policy = tmp_path / "policy.toml"
    policy.write_text(f'[[rule]]\nusers = ["{ann.address}"]\nallow_organize = true\n')
    gateway = start_gateway("--policy", policy)
    for user, expected in ((ann, [*BY_DEFAULT, "organize"]), (bob, BY_DEFAULT)):
        listing = request(gateway.client(user), STATELESS, "tools/list")
        status = request(gateway.client(user), STATELESS, "resources/read", uri="email://status")
        assert names(listing) == expected
        # "private" alone would not do: a cache tells users apart by Authorization, which they may share or lack.
        assert {(answer.result["cacheScope"], answer.result["ttlMs"]) for answer in (listing, status)} == {
            ("private", 0)
        }


def test_the_fullest_listing_is_the_contract(start_gateway, tmp_path):
    servers = {"imap_host": "localhost", "smtp_host": "localhost"}
    accounts = [
        {"id": name, "email": f"{name}@example.org", "password": "unused", **servers} for name in ("ann", "bob")
    ]
    accounts[0]["aliases"] = ["help@example.org"]
    token = "t" * 20
    env = NO_SERVERS | {"MAIL_ACCOUNTS": json.dumps(accounts), "MCP_AUTH_TOKEN": token}
    gateway = start_gateway(*ALLOW_ALL, "--confirm-send", "--file-links", "--workspace", tmp_path, env=env)
    client = gateway.client(headers={"Authorization": f"Bearer {token}"})
    listings = [request(client, revision, "tools/list") for revision in REVISIONS]
    if os.environ.get("UPDATE_SNAPSHOT"):
        SNAPSHOT.write_text(json.dumps(listings[0].result["tools"], indent=1) + "\n")
    for listing in listings:
        assert names(listing) == ALL
        assert listing.result["tools"] == json.loads(SNAPSHOT.read_text()), __doc__
        assert len(listing.body) <= 10_000


def test_by_default_nothing_is_offered_that_needs_a_flag_or_a_configured_login(gateway, user):
    tools = gateway().client(user).tools()
    assert list(tools) == BY_DEFAULT
    assert "draft" in tools["send"]["description"]
    assert "mark_read" in arguments(tools["read_message"])
    assert arguments(tools["read_attachment"])["format"]["enum"] == ["text", "base64"]
    assert "path" not in json.dumps(arguments(tools["draft"])["attachments"])
    assert not any("account" in arguments(tool) for tool in tools.values())


def test_read_only_offers_nothing_that_writes(gateway, user):
    tools = gateway("--read-only").client(user).tools()
    assert list(tools) == READING
    assert all(tool["annotations"]["readOnlyHint"] for tool in tools.values())
    assert "mark_read" not in arguments(tools["read_message"])


@pytest.mark.parametrize(
    ("flags", "tool", "remedy"),
    [
        ((), "send", "draft"),
        ((), "organize", "--allow-organize"),
        ((), "delete", "--allow-delete"),
        *((("--read-only",), tool, "read-only") for tool in ("read_message", "draft", "send", "organize", "delete")),
    ],
)
def test_what_is_withheld_is_refused_when_called(gateway, user, flags, tool, remedy):
    uid = user.append(message())
    mail = {"to": "bob@example.org", "subject": "Hello", "body": "Hello."}
    chosen = {"uids": [uid], "uidvalidity": user.uidvalidity()}
    given = {
        "read_message": {"uid": uid, "mark_read": True},
        "draft": mail,
        "send": mail,
        "organize": chosen | {"action": "trash"},
        "delete": chosen,
    }
    answer = gateway(*flags).client(user).call(tool, **given[tool])
    assert answer.code == "NOT_ALLOWED" and remedy in answer.text
    assert (user.uids(), user.flags(uid), user.uids("Drafts"), user.deliveries) == ([uid], set(), [], [])
