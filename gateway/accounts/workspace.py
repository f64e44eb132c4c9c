"""The one folder in which the gateway saves attachments and from which it attaches files.

A sender chooses the names and the model chooses the paths, so:
- A file is saved directly in the folder, under a new name. Nothing that exists, a symlink included, is written to.
- A path is resolved and judged, then opened one step at a time without following a link. Swapping a link in between
  makes the open fail.
- Only regular files are read. A path outside gets the same answer whether or not it exists.
"""

import asyncio
import contextlib
import os
import re
import secrets
import stat
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from gateway.errors import Code, GatewayError

_MAX_PATH = 4096
_MAX_STEM_BYTES = 180
_NUMBERED_NAMES = 100
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,16}$")


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    async def save(self, name: str, data: bytes) -> str:
        """Write a new file under a safe form of `name`, and return its path."""
        try:
            return str(await asyncio.to_thread(self._save, name, data))
        except OSError as error:
            message = f"The file was not saved: {error.strerror}. Ask the person to check the --workspace folder."
            raise GatewayError(Code.INTERNAL, message) from None

    async def read(self, path: str, limit: int) -> bytes:
        """Read a file of at most `limit` bytes. `path` is relative to the workspace, or absolute and inside it."""
        try:
            return await asyncio.to_thread(self._read, path, limit)
        except (OSError, ValueError):
            message = "That path is not a readable file in the workspace. Check its spelling."
            raise GatewayError(Code.INVALID_ARGUMENT, message) from None

    def _save(self, name: str, data: bytes) -> Path:
        for candidate in _names(name):
            path = self.root / candidate
            try:
                descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            except FileExistsError:
                continue
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(data)
            except OSError:
                path.unlink()
                raise
            return path
        raise AssertionError("the names never run out")

    def _read(self, path: str, limit: int) -> bytes:
        if len(path) > _MAX_PATH:
            raise ValueError("too long")
        real = Path(os.path.realpath(self.root / path))
        if not real.is_relative_to(self.root):
            raise GatewayError(Code.NOT_ALLOWED, "That path leads outside the workspace. Only files in it can be used.")
        with contextlib.ExitStack() as opened:
            descriptor = None
            for step in (str(self.root), *real.relative_to(self.root).parts):
                # Without O_NONBLOCK, opening a named pipe would hold this thread for good.
                descriptor = os.open(step, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
            assert descriptor is not None
            facts = os.fstat(descriptor)
            if not stat.S_ISREG(facts.st_mode):
                raise ValueError("not a regular file")
            with os.fdopen(descriptor, "rb", closefd=False) as file:
                # The size is checked twice, as the file may be growing.
                if facts.st_size <= limit and len(data := file.read(limit + 1)) <= limit:
                    return data
        raise GatewayError(Code.TOO_LARGE, f"The file is over the {limit:,} bytes left for attachments. Leave it out.")


def require_workspace(workspace: Workspace | None) -> Workspace:
    if workspace is None:
        raise GatewayError(Code.NOT_ALLOWED, "Files need --workspace, and a login that the admin configured.")
    return workspace


def _safe_name(name: str) -> tuple[str, str]:
    """The stem and extension of a name that is one visible file, and that no shell reads as an option or a command."""
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", name[-_MAX_PATH:])[-1])
    kept = "".join(c if unicodedata.category(c)[0] in "LMN" or c in " .,-+@" else "_" for c in last).rstrip(". ")
    extension = found[0] if (found := _EXTENSION.search(kept.lstrip(". "))) else ""
    stem = kept.removesuffix(extension).lstrip(".- ").encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
    return stem or "attachment", extension


def _names(name: str) -> Iterator[str]:
    stem, extension = _safe_name(name)
    yield stem + extension
    for number in range(2, _NUMBERED_NAMES):
        yield f"{stem}-{number}{extension}"
    while True:
        yield f"{stem}-{secrets.token_hex(4)}{extension}"
