"""The filters that the gateway runs itself: attachments, words inside them, and terms that the server cannot match.

They download mail, so they work within a budget of messages, time and bytes. What they could not look at is named.
"""

from collections.abc import Mapping, Sequence

from gateway.content.documents.finding import Findings, find
from gateway.content.documents.kinds import may_hold_text, starts_readably
from gateway.content.headers import show_person
from gateway.content.pacing import pace, paced
from gateway.content.parts import Part, has_attachments, paper_clips
from gateway.imap.session import Session
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.reading.attachments import SNIFF_BYTES, start_of
from gateway.mailbox.reading.bodies import bodies
from gateway.mailbox.reading.message import Message, Want, load_parts
from gateway.mailbox.search.hits import AttachmentMatch, Hit
from gateway.mailbox.search.query import Query, contains

_MOST_STRUCTURES, _MOST_HEADERS, _MOST_BODIES = 20_000, 2000, 500
_SHARE_OF_DEADLINE = 0.35
_SHARE_ONCE_FOUND = 0.1  # with something to show, the person should not wait for the rest
_SHARE_FOR_ANSWERING = 0.15
_BODIES_AT_ONCE, _BODY_CHARACTERS = 50, 50_000
_FILES_AT_ONCE, _BYTES_AT_ONCE = 24, 4 * 1024 * 1024
_WORTH_A_PEEK = 1024 * 1024
_MATCHES_PER_MESSAGE = 5
_MOST_NAMED = 10


class LocalFilter:
    def __init__(self, mailbox: Mailbox, session: Session, query: Query, terms: Mapping[str, str]) -> None:
        """`terms` are those that the server was not asked to match."""
        self.active = bool(terms or query.has_attachments or query.attachment_text)
        self.examined = 0
        self._mailbox, self._session, self._query, self._terms = mailbox, session, query, terms
        self._most = _MOST_BODIES if "text" in terms else _MOST_HEADERS if terms else _MOST_STRUCTURES
        self._found = False
        self._unread: list[str] = []
        self._unopened = 0

    @property
    def spent(self) -> bool:
        deadline = self._mailbox.deadline
        share = _SHARE_ONCE_FOUND if self._found else _SHARE_OF_DEADLINE
        return self.examined > 0 and (
            self.examined >= self._most
            or deadline.seconds_left < deadline.seconds * (1 - share)
            or self._session.bytes_left < self._mailbox.download_limit / 2
        )

    @property
    def skipped(self) -> list[str]:
        notes = []
        if named := "; ".join(self._unread[:_MOST_NAMED]):
            notes.append(
                f"{len(self._unread)} item(s) could not be searched in full, being too large, locked, scanned, "
                f"damaged or of an unknown kind: {named}."
            )
        if self._unopened:
            notes.append(f"Pictures, recordings and packed files in {self._unopened} message(s) were not searched.")
        return notes

    async def sift(self, hits: Sequence[Hit]) -> tuple[int, list[Hit]]:
        """Filter the first hits, as many as one round trip can fetch for. Returns that count, and those that pass."""
        passed: list[Hit] = []
        count = files = size = 0
        for hit in hits:
            count += 1
            if await paced(hit.headers.size, self._passes_at_a_glance, hit):
                passed.append(hit)
                if self._query.attachment_text:
                    files += len(_files(hit))
                    size += sum(part.size for _, part in _files(hit))
            many_bodies = "text" in self._terms and len(passed) >= _BODIES_AT_ONCE
            if many_bodies or files >= _FILES_AT_ONCE or size >= _BYTES_AT_ONCE:
                break
        if "text" in self._terms:
            passed = await self._with_text(passed, self._terms["text"])
        if self._query.attachment_text:
            passed = await self._with_text_in_files(passed)
        self.examined += count
        self._found = self._found or bool(passed)
        return count, passed

    def _passes_at_a_glance(self, hit: Hit) -> bool:
        return (not self._query.has_attachments or has_attachments(hit.message.root)) and all(
            contains(_header(hit, name), term) for name, term in self._terms.items() if name != "text"
        )

    async def _with_text(self, hits: list[Hit], term: str) -> list[Hit]:
        passed = []
        for hit, body in zip(
            hits, await bodies(self._mailbox, [h.message for h in hits], _BODY_CHARACTERS), strict=True
        ):
            hit.message.data.clear()
            if contains(_header(hit, "subject"), term) or await paced(len(body.text), contains, body.text, term):
                passed.append(hit)
            elif body.cut or len(body.text) >= _BODY_CHARACTERS:
                self._unread.append(f"{hit.folder.name[:60]} uid {hit.uid}")
        return passed

    async def _with_text_in_files(self, hits: list[Hit]) -> list[Hit]:
        files = [(hit, index, part) for hit in hits for index, part in _files(hit)]
        unreadable = await self._unreadable([Want(hit.message, part, SNIFF_BYTES) for hit, _, part in files])
        room, wants = self._session.bytes_left * 3 // 4, []
        for hit, _, part in files:
            if part.size <= room and part not in unreadable:
                room -= part.size
                wants.append(Want(hit.message, part))
        await load_parts(self._mailbox, wants)
        results = await self._find([(hit.message, part) for hit, _, part in files])
        for (hit, index, part), findings in zip(files, results, strict=True):
            hit.matches += [AttachmentMatch(index, part.name, *match) for match in findings.matches]
            del hit.matches[_MATCHES_PER_MESSAGE:]
            if not findings.complete and not findings.matches:
                self._unread.append(f"{hit.folder.name[:60]} uid {hit.uid} index {index}")
        for hit in hits:
            await pace()
            if not hit.matches:
                self._unopened += not all(map(may_hold_text, paper_clips(hit.message.root)))
                if hit.message.root.truncated:
                    self._unread.append(f"{hit.folder.name[:60]} uid {hit.uid}")
        return [hit for hit in hits if hit.matches]

    async def _unreadable(self, starts: list[Want]) -> set[Part]:
        """The large files of no stated type whose first bytes show that downloading them would be in vain."""
        starts = [s for s in starts if s.part.size > _WORTH_A_PEEK and s.part.content_type.endswith("/octet-stream")]
        await load_parts(self._mailbox, starts)
        unreadable = {part for message, part, _ in starts if not starts_readably(start_of(message, part))}
        for message, part, _ in starts:
            message.data.pop(part, None)
        return unreadable

    async def _find(self, files: list[tuple[Message, Part]]) -> list[Findings]:
        """One that was not downloaded, or could not be read in time, is incomplete."""
        mailbox = self._mailbox
        at_hand = {i: (part, message.data.pop(part)) for i, (message, part) in enumerate(files) if part in message.data}
        last_moment = mailbox.deadline.at - mailbox.deadline.seconds * _SHARE_FOR_ANSWERING
        phrase = self._query.attachment_text
        outcomes = await mailbox.parser.run_on_files(find, at_hand.values(), phrase, deadline=last_moment)
        found = {i: outcome for i, outcome in zip(at_hand, outcomes, strict=True) if isinstance(outcome, Findings)}
        return [found.get(index, Findings(complete=False)) for index in range(len(files))]


def _files(hit: Hit) -> list[tuple[int, Part]]:
    return [(index, part) for index, part in enumerate(hit.message.attachments) if may_hold_text(part)]


def _header(hit: Hit, name: str) -> str:
    return hit.headers.text(name) if name == "subject" else ", ".join(map(show_person, hit.headers.people(name)))
