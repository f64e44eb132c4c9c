"""Parsing and composing for one mailbox: in a worker, except for short plain text.

A method that takes a part and `data` takes the part's bytes as they were sent, still transfer-encoded.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar, TypeVarTuple

from gateway.content.body import Body, Form, Parts
from gateway.content.compose.order import Content, Order
from gateway.content.documents.output import File
from gateway.content.pacing import paced
from gateway.content.pages import Page
from gateway.content.parts import Part
from gateway.errors import GatewayError
from gateway.workers import jobs
from gateway.workers.pool import Workers
from gateway.workers.turns import StepAside
from gateway.workers.wire import Job

P = ParamSpec("P")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_QUICK_TEXT_BYTES = 32 * 1024
_QUICK_CONVERSATION = 20_000
_COST_OF_A_LINE = 10  # in characters
_QUICK_BYTES = 256 * 1024
_QUICK_NOTE = 4000
_QUICK_MARKS = 100  # tables and links are what makes short Markdown slow


@dataclass(frozen=True)
class Parser:
    workers: Workers
    owner: Hashable
    """The same for all calls of one mailbox, and for no other. Workers and turns are kept apart by it."""
    step_aside: StepAside | None = None

    async def run(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a module-level function in a worker. Raises TOO_LARGE, SERVER_BUSY, or INTERNAL for a fault of ours.

        The arguments may be anything that pickles. The result is built from the function's return annotation, which
        may use dataclasses, named tuples, enums, unions, containers, bytes, dates and what JSON has.
        """
        return await self.workers.run(self.owner, Job(function, partial(function, *args, **kwargs)), self.step_aside)

    async def run_on_file(
        self, function: Callable[Concatenate[File, P], T], part: Part, data: bytes, /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`run` for a function whose first argument is the file that `part` holds."""
        call = partial(jobs.on_file, function, part, data, *args, **kwargs)
        return await self.workers.run(self.owner, Job(function, call), self.step_aside)

    async def run_each(
        self, function: Callable[[*Ts], T], arguments: Iterable[tuple[*Ts]], *, deadline: float | None = None
    ) -> list[T | GatewayError]:
        """`run` for many parts, on several cores and at far less cost for each.

        A part that fails has its error in place of a result: TIMEOUT, if `deadline` came first on the loop's clock.
        """
        batch = [Job(function, partial(function, *own)) for own in arguments]
        return await self.workers.run_each(self.owner, batch, deadline, self.step_aside)

    async def run_on_files(
        self,
        function: Callable[[File, *Ts], T],
        parts: Iterable[tuple[Part, bytes]],
        *args: *Ts,
        deadline: float | None = None,
    ) -> list[T | GatewayError]:
        """`run_each` for a function whose first argument is the file that each part holds."""
        batch = [Job(function, partial(jobs.on_file, function, part, data, *args)) for part, data in parts]
        return await self.workers.run_each(self.owner, batch, deadline, self.step_aside)

    async def bodies(self, forms: list[tuple[Parts, Parts]], form: Form, limit: int) -> list[Body]:
        """The first `limit` characters of each body, from its plain and HTML forms. One that fails is empty and cut."""
        done: dict[int, Body | GatewayError] = {}
        for index, (plain, html) in enumerate(forms):
            if not html and _is_short_text(plain):
                done[index] = await paced(sum(len(data) for _, data in plain), jobs.body, plain, html, form, limit)
        rest = {index: (plain, html, form, limit) for index, (plain, html) in enumerate(forms) if index not in done}
        done.update(zip(rest, await self.run_each(jobs.body, rest.values()), strict=True))
        outcomes = (done[index] for index in range(len(forms)))
        return [Body("", cut=True, failure=own.code) if isinstance(own, GatewayError) else own for own in outcomes]

    async def conversation(self, texts: list[str], most: int, room: int) -> list[Page]:
        if sum(len(text) + _COST_OF_A_LINE * text.count("\n") for text in texts) <= _QUICK_CONVERSATION:
            return jobs.conversation(texts, most, room)
        return await self.run(jobs.conversation, texts, most, room)

    async def decoded(self, part: Part, data: bytes) -> bytes:
        if len(data) <= _QUICK_BYTES or part.encoding in ("7bit", "8bit", "binary"):
            return jobs.decoded(data, part.encoding)
        return await self.run(jobs.decoded, data, part.encoding)

    async def invite(self, part: Part, data: bytes) -> dict[str, Any]:
        return await self.run_on_file(jobs.invite, part, data)

    async def unwrap(self, part: Part, data: bytes) -> tuple[Body, list[tuple[Part, bytes]]]:
        """The body and the files inside winmail.dat or smime.p7m."""
        body, files = await self.run_on_file(jobs.unwrap, part, data)
        return body, [(_part_of(file, f"{part.section}/{number}"), file.data) for number, file in enumerate(files)]

    async def uuencoded(self, parts: Parts) -> list[tuple[Part, bytes]]:
        """The files that are uuencoded in these body parts."""
        files = await self.run(jobs.uuencoded, parts)
        return [(_part_of(file, f"TEXT/{number}"), file.data) for number, file in enumerate(files)]

    async def compose(self, order: Order) -> Content:
        if _is_short_note(order):
            return await asyncio.to_thread(jobs.compose, order)
        return await self.run(jobs.compose, order)


def _part_of(file: File, section: str) -> Part:
    return Part(
        section, file.content_type, {"charset": file.charset}, "attachment", file.name, "binary", len(file.data)
    )


def _is_short_text(parts: Parts) -> bool:
    """Whether reading these is sure to be quick, and parses no HTML."""
    return not any(part.is_html for part, _ in parts) and sum(len(data) for _, data in parts) <= _QUICK_TEXT_BYTES


def _is_short_note(order: Order) -> bool:
    """Whether composing is sure to be quick, and parses no HTML."""
    written = order.written or ""
    drawn_on = [body for body in (order.draft, order.original and order.original.body) if body]
    return (
        order.form != "html"
        and not any(body.html or len(body.text) > _QUICK_BYTES for body in drawn_on)
        and len(written) <= _QUICK_NOTE
        and sum(map(written.count, "|[")) <= _QUICK_MARKS
        and sum(len(file.data) for file in order.files) <= _QUICK_BYTES
    )
