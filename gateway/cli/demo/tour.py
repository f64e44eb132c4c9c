"""A short tour through the official MCP client. All that it shows of mail comes from the gateway's answers."""

import contextlib
import json
import textwrap
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import click
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.types import TextContent

from gateway.cli.demo.sample_mail import ANN, BOB, THIEF, login_headers


@dataclass(frozen=True)
class ToolResult:
    """A result's blocks. Each is a sentence, a BEGIN line, the content and an END line."""

    blocks: list[str]

    @property
    def contents(self) -> list[str]:
        return ["\n".join(block.splitlines()[2:-1]) for block in self.blocks]

    @property
    def data(self) -> Any:
        return json.loads(self.contents[0])


@dataclass(frozen=True)
class DemoUser:
    client: Client

    async def call(self, tool: str, *, expect_error: bool = False, **arguments: Any) -> ToolResult:
        shown = ", ".join(f"{name}={json.dumps(value)}" for name, value in arguments.items())
        click.secho(f"  > {tool}({shown})", fg="cyan")
        result = await self.client.call_tool(tool, arguments)
        blocks = [block.text for block in result.content if isinstance(block, TextContent)]
        if result.is_error != expect_error:
            raise RuntimeError(f"The tour did not expect this answer: {blocks}")
        return ToolResult(blocks)


async def give_tour(url: str) -> None:
    async with _connect(url, ANN) as ann, _connect(url, BOB) as bob:
        uids = await _triage(ann)
        await _find_invoice(ann)

        _heading("How far over budget is travel?")
        _show((await ann.call("read_attachment", uid=uids["Budget for Q2"], index=0)).contents[1])

        await _clean_up(ann)
        await _answer_thread(ann, uids["Re: Team day in May"])
        _heading("Bob uses the same gateway, with his own login.")
        for row in (await bob.call("search", query="from:ann is:unread", preview=40)).data["messages"]:
            _show(_summary(row))

        _heading("A hostile mail tries to give orders. It stays inside its frame.")
        _show((await ann.call("read_message", uid=uids["Mailbox check"])).blocks[1])
        _heading("If the model obeys it all the same, policy refuses.")
        _show((await ann.call("send", to=THIEF, forward=uids["Budget for Q2"], expect_error=True)).blocks[0])


async def _triage(ann: DemoUser) -> dict[str, int]:
    _heading("Ann asks: who is waiting for my answer?")
    rows = (await ann.call("search", query="is:needs-reply", preview=50)).data["messages"]
    for row in rows:
        _show(_summary(row))
    return {row["subject"]: row["uid"] for row in rows}


async def _find_invoice(ann: DemoUser) -> None:
    _heading("Find invoice 4711. The number is only inside a PDF, in some folder.")
    (row,) = (await ann.call("search", query="filename:pdf", attachment_text="4711")).data["messages"]
    (match,) = row["matches"]
    _show(f"{row['folder']}, {match['name']}, {match['where']}")
    place = {"folder": row["folder"], "uid": row["uid"], "index": match["index"]}
    _show((await ann.call("read_attachment", **place, pages=match["where"].removeprefix("Page "))).contents[1])


async def _clean_up(ann: DemoUser) -> None:
    _heading("Who fills my inbox? Trash the top sender's mail. No, put it back.")
    groups = (await ann.call("search", group_by="from", limit=2)).data["groups"]
    for group in groups:
        _show(f"{group['count']} from {group['address']}")
    top = groups[0]
    trashed = (await ann.call("organize", action="trash", query=f"from:{top['address']}", expect=top["count"])).data
    _show(f"{trashed['count']} moved. The answer holds the call that undoes it:")
    for undo in trashed["undo"]:
        _show(f"{len((await ann.call('organize', **undo)).data['done'])} moved back.")


async def _answer_thread(ann: DemoUser, uid: int) -> None:
    _heading("Catch me up on the team day, and say yes.")
    thread = await ann.call("read_message", uid=uid, thread=True)
    for message, body in zip(thread.data["messages"], thread.contents[1:], strict=True):
        _show(f"{message['headers']['from']}: {body.splitlines()[0]}")
    draft = (await ann.call("draft", in_reply_to=uid, body="Yes, 12 May is fine.")).data
    sent = (await ann.call("send", draft_uid=draft["uid"], uidvalidity=draft["uidvalidity"])).data
    _show(f"Sent to {', '.join(sent['recipients'])}, with a copy in {sent['sent_folder']}.")


@contextlib.asynccontextmanager
async def _connect(url: str, user: str) -> AsyncIterator[DemoUser]:
    async with (
        httpx2.AsyncClient(headers=login_headers(user), timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        yield DemoUser(client)


def _summary(row: dict[str, Any]) -> str:
    return f"{row['from']} | {row['subject']} | {row['preview']}"


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _show(text: str) -> None:
    click.echo(textwrap.indent(text.rstrip().expandtabs(10), "    "))
