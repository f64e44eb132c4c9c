"""Looks for a phrase inside the files that messages carry, and for the files that are uuencoded in their text."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from gateway.content.documents import finding
from gateway.content.documents.kinds import may_hold_text, starts_readably
from gateway.content.pacing import pace
from gateway.content.parts import Part, paper_clips
from gateway.errors import GatewayError
from gateway.imap.encode import Argument, uid_sets
from gateway.imap.search import SearchRefused, search
from gateway.mailbox.folders import GMAIL
from gateway.mailbox.mailbox import Mailbox
from gateway.mailbox.opening import Opened, revisit
from gateway.mailbox.reading.attachments import SNIFF_BYTES, start_of, uuencoded_files
from gateway.mailbox.reading.message import Want, load_parts
from gateway.mailbox.search.criteria import arguments, either
from gateway.mailbox.search.hits import AttachmentMatch, Hit

_FIRST_FILES, _LATER_FILES = 24, 200  # at once
_WORTH_A_PEEK = 1024 * 1024
_MATCHES_PER_MESSAGE = 5
_MOST_NAMED = 10
_ROOM_FOR_UIDS = 800  # bytes of a command
_WHOLE_WORDS: list[Argument] = ["BODY", b"begin", "BODY", b"end"]
_BEGINS = ["BODY", b"begin ", *arguments(either([["BODY", b"begin %d" % mode]] for mode in (6, 7, 4, 0)))]


async def name_uuencoded(mailbox: Mailbox, hits: Collection[Hit]) -> list[Hit]:
    """Set `uuencoded` for mail that is plain text alone, as scripts write it. Returns those too large to check."""
    session = await mailbox.imap()
    plain: dict[Opened, dict[int, Hit]] = {}
    for hit in hits:
        if hit.loaded.root.content_type == "text/plain":
            plain.setdefault(hit.folder, {})[hit.uid] = hit
    keys = _WHOLE_WORDS if GMAIL in session.capabilities else _BEGINS
    asked = [
        (own, revisit(session, folder, partial(search, criteria=["UID", uids, *keys]), reopen=True))
        for folder, own in plain.items()
        for uids in uid_sets(own, _ROOM_FOR_UIDS)
    ]
    likely: set[Hit] = set()
    for own, answer in asked:
        with suppress(SearchRefused):
            likely.update(own[uid] for uid in await answer if uid in own)
    room, chosen = session.bytes_left // 2, []
    for hit in sorted(likely, key=lambda hit: hit.row.size):
        if (room := room - hit.row.size) >= 0:
            chosen.append(hit)
    await load_parts(mailbox, [Want(hit.loaded, hit.loaded.root) for hit in chosen])
    for hit in chosen:
        hit.uuencoded = [part.name for part in await uuencoded_files(mailbox, hit.loaded)]
    return list(likely.difference(chosen))


class FileSearch:
    def __init__(self, mailbox: Mailbox, phrase: str, last_moment: float) -> None:
        self.at_once = _FIRST_FILES
        self.may_have_missed = False
        """Whether a message without a match has a file that could not be read."""
        self._mailbox, self._phrase, self._last_moment = mailbox, phrase, last_moment
        self._unread: list[str] = []
        self._unopened = 0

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

    @staticmethod
    def parts(hit: Hit) -> list[tuple[int, Part]]:
        """The attachments that may hold text, each with its index."""
        return [(index, part) for index, part in enumerate(hit.loaded.attachments) if may_hold_text(part)]

    async def holding_it(self, hits: Sequence[Hit]) -> list[Hit]:
        """The hits with the phrase in a file, each with its `matches`."""
        files = [(hit, index, part) for hit in hits for index, part in self.parts(hit)]
        if files:
            self.at_once = _LATER_FILES
        await self._download([Want(hit.loaded, part) for hit, _, part in files])
        at_hand = [(part, hit.loaded.data.pop(part)) for hit, _, part in files if part in hit.loaded.data]
        found = await self._mailbox.parser.run_on_files(
            finding.find, at_hand, self._phrase, _MATCHES_PER_MESSAGE, deadline=self._last_moment
        )
        results = {
            part: each for (part, _), each in zip(at_hand, found, strict=True) if not isinstance(each, GatewayError)
        }
        partly_read = set()
        for hit, index, part in files:
            findings = results.get(part) or finding.Findings(complete=False)
            hit.match_count += findings.count
            hit.matches += [AttachmentMatch(index, part.name, *match) for match in findings.matches]
            del hit.matches[_MATCHES_PER_MESSAGE:]
            if not findings.complete:
                partly_read.add(hit)
                self._unread.append(f"{hit.name} index {index}")
        for hit in hits:
            await pace()
            if not hit.matches:
                self.may_have_missed |= hit in partly_read or hit.loaded.root.truncated
                self._unopened += not all(map(may_hold_text, paper_clips(hit.loaded.root)))
                if hit.loaded.root.truncated:
                    self._unread.append(hit.name)
        return [hit for hit in hits if hit.matches]

    async def _download(self, files: list[Want]) -> None:
        """Load those that fit the budget. A large file of no stated type must first show that its start is readable."""
        untyped = (file for file in files if file.part.content_type.endswith("/octet-stream"))
        starts = [file._replace(limit=SNIFF_BYTES) for file in untyped if file.part.size > _WORTH_A_PEEK]
        await load_parts(self._mailbox, starts)
        unreadable = {part for message, part, _ in starts if not starts_readably(start_of(message, part))}
        for message, part, _ in starts:
            if part in message.incomplete:
                message.data.pop(part, None)
        room, wants = (await self._mailbox.imap()).bytes_left * 3 // 4, []
        for file in files:
            if file.part.size <= room and file.part not in unreadable:
                room -= file.part.size
                wants.append(file)
        await load_parts(self._mailbox, wants)
