"""Reads the accounts file. A mistake names the file, the account and the field, and never repeats a value."""

import difflib
import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.accounts.entry import Entry
from gateway.errors import ConfigError
from gateway.settings.given import accounts_path
from gateway.settings.values import problem_of

_MAX_BYTES = 1024 * 1024
_SHAPE = 'a JSON list of accounts, such as [{"id": "work", "email": "ann@example.org", "password": "..."}]'


class _Fields(list[tuple[str, Any]]):
    """A JSON object with all its pairs, so that a repeated field can be reported."""


@dataclass(frozen=True, slots=True)
class AccountsFile:
    path: Path | None  # None where the setting holds the JSON itself
    entries: list[Entry]

    def mistake(self, account: str, problem: object) -> ConfigError:
        return ConfigError(f"{_name(self.path)}: account {account}: {problem}.")


def load_accounts_file(source: str) -> AccountsFile:
    path = accounts_path(source)
    data, mode = _read(path) if path else (os.fsencode(source), 0)
    file = AccountsFile(path, [])
    for position, fields in enumerate(_parse(data, _name(path)), 1):
        try:
            file.entries.append(_entry(fields, path.parent if path else Path.cwd()))
        except ValueError as problem:
            raise file.mistake(_label(fields, position), problem) from None
    holds_secrets = any(entry.password or entry.oauth_client_secret for entry in file.entries)
    if path and holds_secrets and (advice := exposure(path, mode)):
        raise ConfigError(advice)
    return file


def exposure(path: Path, mode: int) -> str:
    """What to do about a file of secrets with this mode, or ''."""
    if mode & 0o077:
        return f"{path} holds secrets, and other users can open it. Run: chmod 600 {shlex.quote(str(path))}"
    return ""


def _name(path: Path | None) -> str:
    return str(path or "MAIL_ACCOUNTS")


def _read(path: Path) -> tuple[bytes, int]:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1), os.fstat(file.fileno()).st_mode
    except OSError as error:
        raise ConfigError(f"--accounts: {path} cannot be read: {error.strerror}.") from None


def _parse(data: bytes, name: str) -> list[_Fields]:
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"{name} is over 1 MB. It should be {_SHAPE}.")
    try:
        parsed = json.loads(data, object_pairs_hook=_Fields)
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{name} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}. "
            "JSON takes straight double quotes, no comments, and no comma after the last item."
        ) from None
    except UnicodeError:
        raise ConfigError(f"{name} is not UTF-8. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        parsed = None
    if type(parsed) is not list or not parsed or not all(isinstance(item, _Fields) for item in parsed):
        raise ConfigError(f"{name} must be {_SHAPE}.")
    return parsed


def _entry(fields: _Fields, folder: Path) -> Entry:
    values: dict[str, Any] = {}
    for key, value in fields:
        name = key.strip().lower()
        if name.startswith("_"):  # JSON has no comments, so people write "_comment"
            continue
        if name not in Entry.model_fields:
            raise ValueError(_unknown(name))
        if name in values:
            raise ValueError(f"{name}: given twice")
        values[name] = value
    # Programs that write such files put null, "" or 0 for what is not set.
    given = {name: value for name, value in values.items() if value is False or value not in (None, "", 0)}
    try:
        return Entry.model_validate(given, context=folder)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = "missing" if error["type"] == "missing" else problem_of(error)
        raise ValueError(f"{error['loc'][0]}: {problem}") from None


def _unknown(name: str) -> str:
    # A slip of the quotes can make a password part of a field's name.
    shown = name if re.fullmatch(r"[a-z_-]{1,30}", name) else "a field with an odd name"
    near = difflib.get_close_matches(name[:30], Entry.model_fields, 1)
    return f"{shown}: no such field" + (f"; the nearest is {near[0]}" if near else "")


def _label(fields: _Fields, position: int) -> str:
    ids = [value for key, value in fields if key.strip().lower() == "id" and isinstance(value, str) and value.strip()]
    return repr(ids[0].strip()[:80]) if ids else f"number {position}"
