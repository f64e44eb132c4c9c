"""Parsing for one caller: in place where that is sure to be quick, else in a worker.

Each method takes a part with its bytes as they were sent, still transfer-encoded.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gateway.content.body import Body, Form, part_text
from gateway.content.documents.reading import Excerpt, Findings
from gateway.content.html.stylesheet import NotQuick
from gateway.content.pacing import pace
from gateway.content.pages import Page, conversation_pages
from gateway.content.parts import Part
from gateway.content.transfer import decode_transfer
from gateway.errors import GatewayError
from gateway.workers.pool import Workers

_QUICK_TEXT_BYTES = 64 * 1024
_QUICK_CONVERSATION = 16_000
_QUICK_DECODE_BYTES = 256 * 1024


@dataclass(frozen=True)
class Parser:
    workers: Workers
    owner: Hashable
    """Whose share of the workers is used: the same for all calls of one mailbox."""

    async def bodies(self, parts: list[tuple[Part, bytes]], form: Form, limit: int) -> list[Body]:
        """Each body part as text, of which there may be only `limit` characters. One that fails is empty and cut."""
        done: dict[int, Body] = {}
        for index, (part, data) in enumerate(parts):
            if body := _quick_body(part, data, form):
                done[index] = body
            await pace()
        if slow := {index: pair for index, pair in enumerate(parts) if index not in done}:
            joined = b"".join(data for _, data in slow.values())
            listed = [(_fields(part), len(data)) for part, data in slow.values()]
            with suppress(GatewayError):
                results, _ = await self.workers.run(self.owner, "bodies", joined, parts=listed, form=form, limit=limit)
                done.update(zip(slow, (Body(**result) for result in results), strict=True))
        return [done.get(index, Body("", cut=True)) for index in range(len(parts))]

    async def conversation(self, texts: list[str], most: int, room: int) -> list[Page]:
        """`conversation_pages` of cleaned texts, which hold no NUL."""
        if sum(map(len, texts)) <= _QUICK_CONVERSATION:
            return conversation_pages(texts, most, room)
        joined = "\0".join(text[: most + 1] for text in texts).encode()
        found, _ = await self.workers.run(self.owner, "conversation", joined, most=most, room=room)
        return [Page(*page) for page in found]

    async def decoded(self, part: Part, data: bytes) -> bytes:
        if len(data) <= _QUICK_DECODE_BYTES or part.encoding in ("7bit", "8bit", "binary"):
            return decode_transfer(data, part.encoding)
        return (await self.workers.run(self.owner, "decoded", data, encoding=part.encoding))[1]

    async def excerpt(self, part: Part, data: bytes, offset: int, length: int) -> tuple[Excerpt, bytes]:
        """A stretch of an attachment's text, or the bytes of its picture."""
        result, picture = await self.workers.run(
            self.owner, "excerpt", data, part=_fields(part), offset=offset, length=length
        )
        return Excerpt(**result), picture

    async def find(self, part: Part, data: bytes, term: str) -> Findings:
        """Where `term` occurs in an attachment. A file that cannot be read is incomplete, not an error."""
        try:
            result, _ = await self.workers.run(self.owner, "find", data, part=_fields(part), term=term)
        except GatewayError:
            return Findings(complete=False)
        return Findings([(where, snippet) for where, snippet in result["matches"]], result["complete"])

    async def invite(self, part: Part, data: bytes) -> dict[str, Any]:
        result, _ = await self.workers.run(self.owner, "invite", data, part=_fields(part))
        return dict(result)

    async def unwrap(self, part: Part, data: bytes) -> tuple[Body, list[tuple[Part, bytes]]]:
        """The body and the files inside winmail.dat or smime.p7m."""
        result, joined = await self.workers.run(self.owner, "unwrap", data, part=_fields(part))
        files, position = [], 0
        for number, (name, content_type, charset, size) in enumerate(result["files"]):
            inner = Part(
                f"{part.section}/{number}", content_type, {"charset": charset}, "attachment", name, "binary", size
            )
            files.append((inner, joined[position : position + size]))
            position += size
        return Body(**result["body"]), files


def _quick_body(part: Part, data: bytes, form: Form) -> Body | None:
    if len(data) > _QUICK_TEXT_BYTES:
        return None
    try:
        return part_text(part, data, form, quick=True)
    except NotQuick:
        return None


def _fields(part: Part) -> dict[str, object]:
    return {name: getattr(part, name) for name in ("section", "content_type", "params", "filename", "encoding")}
