"""Checks candidates against the query, and downloads what that takes: structures, then bodies, then attached files.

It works within a budget of messages, time and bytes. What it could not judge is named.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from gateway.content.body import Body
from gateway.content.pacing import pace, paced
from gateway.content.parts import body_parts
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import wrapper_of
from gateway.mailbox.reading.bodies import bodies
from gateway.mailbox.search.hits import Hit, with_structures
from gateway.mailbox.search.in_files import FileSearch, name_uuencoded
from gateway.mailbox.search.matching import Evidence
from gateway.mailbox.search.query import Query

_MOST_MESSAGES, MOST_BODIES = 50_000, 5000
_SHARE_OF_DEADLINE = 0.35
_SHARE_ONCE_FOUND = 0.1  # with something to show, the person should not wait for the rest
_SHARE_FOR_ANSWERING = 0.15
_BODIES_AT_ONCE, _BYTES_AT_ONCE = 250, 4 * 1024 * 1024
_BODY_CHARACTERS = 1_000_000
_MOST_NAMED = 10


class LocalFilter:
    def __init__(
        self, mailbox: Mailbox, session: Session, query: Query, *, most_bodies: int = MOST_BODIES, patient: bool = False
    ) -> None:
        """A `patient` filter keeps its whole share of the call's time after it has found something."""
        self.examined = 0
        self._mailbox, self._session, self._query = mailbox, session, query
        self._bodies_left, self._patient = most_bodies, patient
        self._began = asyncio.get_running_loop().time()
        self._last_moment = mailbox.deadline.at - mailbox.deadline.seconds * _SHARE_FOR_ANSWERING
        self._files = FileSearch(mailbox, query.attachment_text, self._last_moment) if query.attachment_text else None
        self._found = False
        self._unjudged: list[str] = []

    @property
    def spent(self) -> bool:
        share = _SHARE_ONCE_FOUND if self._found and not self._patient else _SHARE_OF_DEADLINE
        until = min(self._began + share * self._mailbox.deadline.seconds, self._last_moment)
        return self.examined > 0 and (
            self.examined >= _MOST_MESSAGES
            or self._bodies_left <= 0
            or asyncio.get_running_loop().time() > until
            or self._session.bytes_left < self._mailbox.download_limit / 2
        )

    @property
    def judged_all(self) -> bool:
        return not self._unjudged and not (self._files and self._files.may_have_missed)

    @property
    def skipped(self) -> list[str]:
        notes = self._files.skipped if self._files else []
        if named := "; ".join(self._unjudged[:_MOST_NAMED]):
            notes.insert(0, f"The body of {len(self._unjudged)} message(s) could not be checked in full: {named}.")
        return notes

    def ran_out(self, candidates: int) -> str:
        return f"The gateway looked through {self.examined} of {candidates} messages before its budget ran out."

    async def sift(self, hits: Sequence[Hit]) -> tuple[int, list[Hit]]:
        """Check the first hits, as many as one download is good for. Returns that count, and those that match."""
        query = self._query
        if query.is_plain:
            self.examined += len(hits)
            return len(hits), list(hits)
        verdicts = {hit: await self._at_a_glance(hit) for hit in hits}
        needs_more = query.needs_body or self._files is not None
        open_cases = [hit for hit in hits if verdicts[hit] is None or (verdicts[hit] and needs_more)]
        if open_cases:
            present = set(await with_structures(self._mailbox, open_cases))
            if query.needs_file_names:
                self._unjudged += [hit.name for hit in await name_uuencoded(self._mailbox, present)]
            for hit in open_cases:
                verdicts[hit] = await self._at_a_glance(hit) if hit in present else False
        count = await self._batch_length(hits, verdicts) if needs_more else len(hits)
        passed = [hit for hit in hits[:count] if verdicts[hit] is not False]
        held = self._mailbox.memory.size
        if query.needs_body:
            passed = await self._with_text(passed)
        if self._files:
            passed = await self._files.holding_it(passed)
        self._mailbox.memory.give_back(self._mailbox.memory.size - held)
        self.examined += count
        self._found = self._found or bool(passed)
        return count, passed

    async def _at_a_glance(self, hit: Hit) -> bool | None:
        return await paced(hit.row.length, Evidence(hit).satisfies, self._query.condition)

    async def _batch_length(self, hits: Sequence[Hit], verdicts: dict[Hit, bool | None]) -> int:
        messages = files = size = 0
        most_bytes = min(_BYTES_AT_ONCE, self._mailbox.download_limit // 4)
        for count, hit in enumerate(hits, 1):
            if verdicts[hit] is not False:
                await pace()
                messages += 1
                attached = [part for _, part in self._files.parts(hit)] if self._files else []
                files += len(attached)
                size += sum(part.size for part in attached) + (text_size(hit) if self._query.needs_body else 0)
                if (
                    size >= most_bytes
                    or (self._query.needs_body and messages >= _BODIES_AT_ONCE)
                    or (self._files and files >= self._files.at_once)
                ):
                    return count
        return len(hits)

    async def _with_text(self, hits: list[Hit]) -> list[Hit]:
        self._bodies_left -= len(hits)
        passed = []
        for hit, body in zip(hits, await shown_bodies(self._mailbox, hits), strict=True):
            verdict = await paced(hit.row.length + len(body.text) // 20, self._judge, hit, body)
            if verdict:
                passed.append(hit)
            elif verdict is None:
                self._unjudged.append(hit.name)
        return passed

    def _judge(self, hit: Hit, body: Body) -> bool | None:
        evidence = Evidence(hit, body)
        if verdict := evidence.satisfies(self._query.condition):
            hit.snippet = evidence.snippet(self._query.wanted_phrases)
            hit.scattered = evidence.is_scattered(self._query.bare_words)
        return verdict


def text_size(hit: Hit) -> int:
    """How many bytes the body takes to download, at most."""
    root = hit.loaded.root
    return sum(part.size for part in {*body_parts(root), *body_parts(root, html=True), wrapper_of(hit.loaded)} if part)


async def shown_bodies(mailbox: Mailbox, hits: Sequence[Hit]) -> list[Body]:
    """Each body as `read_message` shows it. The hits need their structures."""
    messages = [hit.loaded for hit in hits]
    found = await bodies(mailbox, messages, _BODY_CHARACTERS)
    for message in messages:
        if not message.parsed_here:  # otherwise its parts cannot be fetched again
            message.data.clear()
            message.incomplete.clear()
    return [replace(body, cut=True) if len(body.text) >= _BODY_CHARACTERS else body for body in found]
