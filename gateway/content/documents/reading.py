"""Gives one stretch of a file's text, with the pictures that belong to it."""

from dataclasses import dataclass, field, replace

from gateway.content.clean import clean
from gateway.content.documents.driver import Piece, Refusal, has_own_bytes, member_of, walk
from gateway.content.documents.output import Extent, File, Hidden, Note, Picture, Row, Scan, Section, Wanted
from gateway.content.documents.selection import WantedPieces
from gateway.content.warnings import hidden_text_warning

_MAX_SCANS = 3
_ALL = Wanted()


@dataclass
class Excerpt:
    size: int | None
    """Of the whole file, in bytes."""
    text: str = ""
    has_text: bool = False
    next_offset: int | None = None
    extent: Extent | None = None
    notes: list[str] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)


def excerpt(file: File, offset: int, length: int, member: str = "", wanted: Wanted = _ALL) -> Excerpt | Refusal:
    """Characters `offset` to `offset + length` of the wanted text. It ends early after a few scanned pages."""
    opened = member_of(file, member)
    if isinstance(opened, Refusal):
        return opened
    wanted = replace(wanted, extent=offset == 0)
    selection = WantedPieces(walk(replace(opened, wanted=wanted)), wanted)
    size = len(opened.data) if has_own_bytes(opened) else None
    window = _Window(Excerpt(size), offset, offset + length, wanted)
    for _, piece in selection:
        window.add(piece)
        if window.result.next_offset is not None:
            break
    return selection.refusal or window.close()


class _Window:
    """Lays pieces end to end as lines of text, and keeps what falls between two offsets."""

    def __init__(self, result: Excerpt, start: int, end: int, wanted: Wanted) -> None:
        self.result = result
        self._start, self._end, self._wanted = start, end, wanted
        self._kept: list[str] = []
        self._position = self._hidden = 0
        self._section, self._section_start, self._section_end = Section(""), 0, 0
        self._scanned: list[int] = []

    def add(self, piece: Piece) -> None:
        if isinstance(piece, Note):
            self._note(piece.text)
        elif isinstance(piece, Hidden):
            self._hidden += piece.characters
        elif isinstance(piece, Extent):
            self.result.extent = self.result.extent or (piece if self._wanted.extent else None)
        elif isinstance(piece, Scan):
            self._add_scan(piece)
        elif isinstance(piece, Section):
            self._section, self._section_start = piece, self._position
            if piece.label:
                self._add_line(clean(f"[{piece.label}]"))
            self._section_end = self._position
        elif isinstance(piece, Row) and self._wanted.rows is not None:
            self._note("Each row starts with its number.")
            self._add_text(f"{piece.number}\t{piece.text}")
        elif isinstance(piece, Row | str):
            self._add_text(piece if isinstance(piece, str) else piece.text)
        if self._position > self._end and (self.result.has_text or self.result.pictures):
            self.result.next_offset = self._end

    def close(self) -> Excerpt:
        if self._scanned:
            self._note(f"These pages are scanned, and come as pictures: {', '.join(map(str, self._scanned))}.")
        if self._hidden:
            self._note(hidden_text_warning(self._hidden))
        self.result.text = "".join(self._kept)[: self._end - self._start] if self.result.has_text else ""
        return self.result

    def _note(self, text: str) -> None:
        if text not in self.result.notes:
            self.result.notes.append(text)

    def _add_text(self, text: str) -> None:
        text = clean(text)
        self.result.has_text = self.result.has_text or bool(text.strip())
        self._add_line(text)

    def _add_line(self, text: str) -> None:
        text = f"\n{text}" if self._position else text
        if self._position + len(text) > self._start and self._position < self._end:
            self._kept.append(text[max(self._start - self._position, 0) : self._end - self._position])
        self._position += len(text)

    def _add_scan(self, scan: Scan) -> None:
        """Add a scanned page's picture, if the page's label ends within this excerpt."""
        page = self._section.page
        if page is None:
            self.result.pictures.append(scan.render())
        elif not self._start < self._section_end <= self._end:
            return
        elif scan.has_text and self._wanted.pages is None:
            self._note("Some pages hold more than their text: to see one as a picture, pass its number as pages.")
        elif len(self._scanned) == _MAX_SCANS:
            self._end = self._section_start
        else:
            try:
                self.result.pictures.append(scan.render())
                self._scanned.append(page)
            except (OSError, ValueError, RuntimeError):
                self._note(f"Page {page} is damaged and could not be drawn.")
