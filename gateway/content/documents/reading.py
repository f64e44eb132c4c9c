"""Drives a file's reader: for one page of its text, or to look for a term."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from gateway.content.clean import clean
from gateway.content.documents.kinds import kind_of
from gateway.content.documents.output import LOCKED, File, Hidden, Member, Note, Output, Row, Section
from gateway.content.limits import TooLarge, note_progress
from gateway.content.warnings import hidden_text_warning

_MAX_MATCHES = 3
_SNIPPET_CONTEXT = 70


@dataclass
class Excerpt:
    size: int
    """Of the whole file, in bytes."""
    text: str = ""
    has_text: bool = False
    more: bool = False
    notes: list[str] = field(default_factory=list)
    picture_type: str = ""


@dataclass
class Findings:
    matches: list[tuple[str, str]] = field(default_factory=list)
    """Where (a page, slide or sheet; "" if the file has none) and a snippet."""
    complete: bool = True
    """False if some of the file could not be read, so that it may hold the term unseen."""


def output_of(file: File) -> Output:
    """A damaged file ends with a note. One that passes a limit raises TooLarge."""
    try:
        kind = kind_of(file)
        if kind == "locked":
            yield LOCKED
        elif not kind:
            yield Note("There is no reader for this kind of file.")
        else:
            yield from importlib.import_module(f"gateway.content.documents.{kind}").read(file)
    except MemoryError:
        raise TooLarge("reading it takes too much memory") from None
    except RecursionError:
        raise TooLarge("it is nested too deeply") from None
    except Exception:
        yield Note("The file is damaged, or is not what its name says: it could not be read to its end.")


def excerpt(file: File, offset: int, length: int) -> Excerpt:
    """Characters `offset` to `offset + length` of the file's text."""
    result = Excerpt(len(file.data))
    kept: list[str] = []
    position, end = 0, offset + length
    for piece in _until_limit(file):
        if isinstance(piece, Note):
            if piece.text not in result.notes:
                result.notes.append(piece.text)
            continue
        if isinstance(piece, Section):
            text = clean(f"[{piece.label}]")
        else:
            text = clean(piece)
            result.has_text = result.has_text or bool(text.strip())
        text = f"\n{text}" if position else text
        if position + len(text) > offset and position < end:
            kept.append(text[max(offset - position, 0) : end - position])
        position += len(text)
        if position > end and result.has_text:
            result.more = True
            break
    result.text = "".join(kept) if result.has_text else ""
    return result


def find(file: File, term: str) -> Findings:
    """The first few places where `term` occurs, in any case and across line ends."""
    wanted = " ".join(term.split()).casefold()
    found = Findings()
    for where, text in _passages(file, len(wanted), found):
        folded = text.casefold()
        start = folded.find(wanted)
        while start >= 0:
            found.matches.append((where, _snippet(text, start, len(wanted))))
            if len(found.matches) == _MAX_MATCHES:
                return found
            start = folded.find(wanted, start + len(wanted) + _SNIPPET_CONTEXT)
    return found


def _flat(file: File, depth: int = 0) -> Iterator[str | Section | Note]:
    for piece in output_of(file):
        if isinstance(piece, Member):
            inner = piece.load()
            yield Section(f"{piece.label} {piece.name}")
            yield f"({inner.content_type}, {piece.size} bytes)"
            if depth >= 5:
                yield Note("Messages are nested too deeply: the innermost were not read.")
            elif not inner.content_type.startswith("image/") and not inner.content_type.endswith("-signature"):
                yield from _flat(inner, depth + 1)
        elif isinstance(piece, File):
            yield from _flat(piece, depth + 1)
        elif isinstance(piece, Hidden):
            yield Note(hidden_text_warning(piece.characters), is_gap=False)
        elif isinstance(piece, Row):
            yield piece.text
        elif isinstance(piece, str | Section | Note):
            yield piece


def _until_limit(file: File) -> Iterator[str | Section | Note]:
    """Past a limit, what was read so far is kept."""
    started = False
    try:
        for piece in _flat(file):
            note_progress()
            started = started or (isinstance(piece, str) and bool(piece))
            yield piece
    except TooLarge as error:
        if not started:
            raise
        yield Note(f"Only the start of the file could be read: {error}.")


def _passages(file: File, overlap: int, found: Findings) -> Iterator[tuple[str, str]]:
    """Long runs of one section's text with white space collapsed, overlapping so that no match is split."""
    where, size = "", 0
    words: list[str] = []
    for piece in _until_limit(file):
        if isinstance(piece, Note):
            found.complete = found.complete and not piece.is_gap
        elif isinstance(piece, Section):
            yield where, " ".join(words)
            where, words, size = piece.label[:100], [], 0
        else:
            words += clean(piece).split()
            size += len(piece)
            if size > 50_000:
                text = " ".join(words)
                yield where, text
                words, size = [text[len(text) - overlap + 1 :]], 0
    yield where, " ".join(words)


def _snippet(text: str, folded_start: int, length: int) -> str:
    # Folding can lengthen text (ß is ss), so the place in the folded text may lie past the real one.
    start = folded_start
    while (excess := len(text[:start].casefold()) - folded_start) > 0:
        start -= (excess + 2) // 3
    return text[max(start - _SNIPPET_CONTEXT, 0) : start + length + _SNIPPET_CONTEXT].strip()
