"""Runs the reader that a file needs, and the readers of the files inside it.

Rules:
- A damaged or locked file ends in a `Note`, not in an exception. Past a limit, what was read so far is kept.
- One limit on nesting and one on unpacked bytes hold for a file and all that is inside it.
"""

import importlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gateway.content.clean import clean
from gateway.content.documents.archive import unpacking_limit
from gateway.content.documents.kinds import is_picture, kind_of
from gateway.content.documents.output import (
    LOCKED,
    Extent,
    File,
    Hidden,
    Locked,
    Member,
    Note,
    Output,
    Reordered,
    Row,
    Scan,
    Section,
    Wanted,
    fold,
    table_row,
)
from gateway.content.limits import TooLarge, note_progress

_MAX_DEPTH = 5
_MAX_MEMBER_BYTES = 100 << 20
_LOGO_BYTES = 30_000  # a smaller picture in a message is not taken for a scan
_DAMAGED = Note("The file is damaged, or is not what its name says: it could not be read to its end.")
_TOO_LARGE = Note("A file inside unpacks to too much, and was not read.")
_UNREAD_PICTURE = Note("A picture in it was not read. Pass its name as member to see it.")

Piece = str | Row | Section | Extent | Hidden | Scan | Reordered | Note


class Refusal(NamedTuple):
    """Why the part of a file that was asked for cannot be given."""

    reason: str
    choices: tuple[str, ...] = ()
    """The names that could be asked for instead, as the sender wrote them."""


def walk(file: File) -> Iterator[tuple[str, Piece]]:
    """Each piece of the file and of the files in it, with the path of the member that holds it ("" for its own).

    Members that are only listed are opened in a search. No member is opened if pages, a sheet or rows are wanted.
    """
    started = False
    try:
        for path, piece in _Unpacker(file).pieces(file, "", 0):
            note_progress()
            started = started or isinstance(piece, Row | Scan) or (isinstance(piece, str) and bool(piece))
            yield path, piece
    except TooLarge as error:
        if not started:
            raise
        yield "", Note(f"Only the start of the file could be read: {error}.")


def member_of(file: File, path: str) -> File | Refusal:
    """The file at `path` inside `file`, such as `2026/march.zip/invoice.pdf`. With no path, `file` itself."""
    unpacker, rest = _Unpacker(file), _comparable(path)
    for _ in range(_MAX_DEPTH + 1):
        if not rest:
            return file
        members, notes = [], []
        for piece in _output(file):
            note_progress()
            if isinstance(piece, Member):
                members.append(piece)
            elif isinstance(piece, Note) and piece.is_gap:
                notes.append(piece.text)
        if not members:
            return Refusal(" ".join(["No files were found inside this one.", *dict.fromkeys(notes)]))
        member, rest = _choose(members, rest)
        if member is None:
            return Refusal("There is no such member. These are the members:", tuple(m.name for m in members))
        opened = unpacker.open(member)
        if opened is _TOO_LARGE:
            raise TooLarge("it unpacks to too much")
        if isinstance(opened, Note):
            return Refusal(opened.text)
        file = opened
    return Refusal("That member is nested too deeply.")


def member_to_keep(file: File, path: str) -> File | Refusal:
    """As `member_of`, but it refuses a member that has no bytes of its own to save or download."""
    member = member_of(file, path)
    if isinstance(member, File) and not has_own_bytes(member):
        return Refusal("That member is not stored as a file of its own, so it can only be read as text.")
    return member


def has_own_bytes(file: File) -> bool:
    """Whether `data` is this file's own. A reader's subclass of `File` holds that of the file around it."""
    return type(file) is File


class _Unpacker:
    """Opens the files inside one attachment, within one limit on their bytes."""

    def __init__(self, attachment: File) -> None:
        self._bytes_left = unpacking_limit(len(attachment.data))

    def open(self, member: Member) -> File | Note:
        if member.size > min(self._bytes_left, _MAX_MEMBER_BYTES):
            return _TOO_LARGE
        self._bytes_left -= member.size
        try:
            return member.load()
        except Locked:
            return LOCKED
        except MemoryError:
            raise TooLarge("unpacking it takes too much memory") from None
        except Exception:
            return Note("A file inside is damaged, or is packed by a method that has no reader.")

    def pieces(self, file: File, path: str, depth: int) -> Iterator[tuple[str, Piece]]:
        if depth > _MAX_DEPTH:
            yield path, Note("Files are nested too deeply: the innermost were not read.")
            return
        for piece in _output(file):
            if isinstance(piece, File):
                yield from self.pieces(replace(piece, wanted=file.wanted), path, depth + 1)
            elif not isinstance(piece, Member):
                yield path, piece
            elif not file.wanted.is_part:
                yield from self._member(piece, path, Wanted(words=file.wanted.words), depth + 1)

    def _member(self, member: Member, parent: str, wanted: Wanted, depth: int) -> Iterator[tuple[str, Piece]]:
        path = f"{parent}/{member.name}" if parent else member.name
        if member.inline:
            yield path, f"[Attachment {path}]"
        else:
            yield path, table_row([path, str(member.size), *member.about.split("\t")])
            if not wanted.words:
                yield parent, Note("To read a file that is listed, pass its name as member.", is_gap=False)
                return
        file = self.open(member)
        if isinstance(file, Note):
            yield path, file
            return
        if not wanted.words:
            yield path, f"({file.content_type}, {member.size} bytes)"
        if is_picture(file.data) or file.content_type.startswith("image/"):
            if not member.inline or member.size > _LOGO_BYTES:
                yield path, _UNREAD_PICTURE
        elif not file.content_type.endswith("-signature"):
            yield from self.pieces(replace(file, wanted=wanted), path, depth)


def _output(file: File) -> Output:
    """What the file's reader yields, with each member under a name of its own."""
    names: dict[str, int] = {}
    try:
        kind = "picture" if is_picture(file.data) else kind_of(file)
        if kind == "locked":
            yield LOCKED
        elif not kind:
            yield Note("There is no reader for this kind of file.")
        else:
            for piece in importlib.import_module(f"gateway.content.documents.{kind}").read(file):
                yield replace(piece, name=_unused(piece.name, names)) if isinstance(piece, Member) else piece
    except MemoryError:
        raise TooLarge("reading it takes too much memory") from None
    except RecursionError:
        raise TooLarge("it is nested too deeply") from None
    except ImportError:
        raise  # a fault of the installation, not of the file
    except Exception:
        yield _DAMAGED


def _unused(name: str, used: dict[str, int]) -> str:
    """The name as it is shown, numbered if it is among the `used` ones, to which it is added."""
    name = unique = " ".join(clean(name).replace("\\", "/").split()).rstrip("/") or "unnamed"
    while _comparable(unique) in used:
        used[_comparable(name)] += 1
        unique = f"{name} ({used[_comparable(name)]})"
    used[_comparable(unique)] = 1
    return unique


def _comparable(path: str) -> str:
    return " ".join(fold(path).replace("\\", "/").split()).removeprefix("./").strip("/")


def _choose(members: list[Member], path: str) -> tuple[Member | None, str]:
    """The member with which `path` starts, and the rest of the path. A name that only one has needs no folder."""
    named = {_comparable(member.name): member for member in members}
    if starts := [name for name in named if f"{path}/".startswith(f"{name}/")]:
        longest = max(starts, key=len)
        return named[longest], path[len(longest) + 1 :]
    endings = [member for name, member in named.items() if name.endswith(f"/{path}")]
    return endings[0] if len(endings) == 1 else None, ""
