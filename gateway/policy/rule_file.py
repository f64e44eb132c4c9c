"""Reads the --policy file. A mistake names the file, the rule and the key."""

import difflib
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationError

from gateway.accounts.login import address_of
from gateway.address import lower, parse_domain
from gateway.errors import ConfigError
from gateway.settings import values as v
from gateway.settings.model import Rights
from gateway.settings.values import problem_of


@dataclass(frozen=True, slots=True)
class Rule:
    number: int  # from 1, in the file's order
    users: tuple[str, ...]  # in compared form: a login, `@example.org` or `*`
    grants: dict[str, Any]  # by the names of `Rights`

    def mistake(self, path: Path, key: str, problem: str) -> ConfigError:
        return _mistake(path, self.number, key, problem)


def patterns_for(user: str) -> tuple[str, ...]:
    """Every pattern that covers this login, or this pattern."""
    address = address_of(user)
    return (lower(user), f"@{address.domain}", "*") if address else (lower(user), "*")


def _users(value: Any) -> tuple[str, ...]:
    names = v.items(value)
    if not names or any(("*" in name and name != "*") or "<" in name for name in names):
        raise ValueError("expected logins such as ann@example.org, domains such as @example.org, or *")
    return tuple(f"@{parse_domain(name[1:])}" if name.startswith("@") else lower(name) for name in names)


class _Fields(Rights):
    users: Annotated[tuple[str, ...], PlainValidator(_users)]


def read_rules(path: Path) -> list[Rule]:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"--policy {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"--policy {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"--policy {path} is not valid TOML: {error}.") from None
    tables = []
    for name, value in document.items():
        if _key(name) != "rule" or not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise ConfigError(f"--policy {path}: {name!r} stands outside a rule. Start each rule with [[rule]].")
        tables += value
    return [_rule(path, number, table) for number, table in enumerate(tables, 1)]


def _rule(path: Path, number: int, table: dict[str, Any]) -> Rule:
    given = {}
    for name, value in table.items():
        key = _key(name)
        if key not in _Fields.model_fields:
            nearest = difflib.get_close_matches(key, _Fields.model_fields, 1) or _Fields.model_fields
            raise _mistake(path, number, name, f"no such key; use {', '.join(nearest)}")
        if key in given:
            raise _mistake(path, number, name, "it is given twice")
        given[key] = value
    try:
        fields = _Fields.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise _mistake(path, number, str(error["loc"][0]), problem_of(error)) from None
    return Rule(number, fields.users, {key: getattr(fields, key) for key in given if key != "users"})


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _mistake(path: Path, number: int, key: str, problem: str) -> ConfigError:
    return ConfigError(f"--policy {path}, rule {number}, {key}: {problem}.")
