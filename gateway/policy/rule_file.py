"""Reads the --policy file. A mistake names the file, the rule and the key.

A login is compared strictly where a match grants, and loosely where it takes away, so that neither way can be gained
by spelling a login differently.
"""

import difflib
import re
import stringprep
import tomllib
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator, ValidationError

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
    excepted: frozenset[str]  # its `except`, in loose form

    def leaves_out(self, user: str) -> bool:
        return bool(self.excepted) and not self.excepted.isdisjoint(loose_patterns_for(user))

    def mistake(self, path: Path, key: str, problem: str) -> ConfigError:
        return _mistake(path, self.number, key, problem)


def patterns_for(user: str) -> tuple[str, ...]:
    """Every pattern that covers this login, or this pattern."""
    address = address_of(user)
    return (lower(user), f"@{address.domain}", "*") if address else (lower(user), "*")


def loose_patterns_for(user: str) -> tuple[str, ...]:
    """As `patterns_for`, in loose form."""
    login = _loose(user)
    return (login, login[login.rindex("@") :], "*") if "@" in login else (login, "*")


def _loose(name: str) -> str:
    """The login without the differences that a mail server may ignore: case, width, quoting, the domain's form."""
    kept = "".join(char for char in name if char != '"' and not stringprep.in_table_b1(char))
    local, at, domain = unicodedata.normalize("NFKC", kept).strip(" <>").rpartition("@")
    if at:
        domain = domain.strip().rstrip(".")
        with suppress(ValueError):
            domain = parse_domain(domain)
    return f"{local.strip()}{at}{domain}".casefold()


def _left_out(value: Any) -> frozenset[str]:
    """The entries of `except` or `blocked`, which may be empty.

    A mistyped entry would match nobody and so leave its person in, which no one notices. So these are read strictly.
    """
    if not v.items(value):
        return frozenset()
    entries = frozenset(map(_loose, _users(value)))
    for typed in re.split("[,;]", value if isinstance(value, str) else ",".join(value)):
        if len(words := typed.split()) > 1 and not all("@" in word for word in words):
            raise ValueError(
                f"{typed.strip()!r} may be one login or several. Put commas between logins, and write a backslash twice"
            )
    for entry in sorted(entries):
        if entry.startswith("mailto:") or not all(map(_is_domain, re.findall(r"@([^\\/@]*)", entry))):
            raise ValueError(f"{entry!r} is not a login. Write it as ann@example.org")
    return entries


def _is_domain(text: str) -> bool:
    try:
        parse_domain(text)
    except ValueError:
        return False
    return True


def _users(value: Any) -> tuple[str, ...]:
    names = v.items(value)
    if not names or any(("*" in name and name != "*") or "<" in name for name in names):
        raise ValueError("expected logins such as ann@example.org, domains such as @example.org, or *")
    return tuple(f"@{parse_domain(name[1:])}" if name.startswith("@") else lower(name) for name in names)


class _Fields(Rights):
    users: Annotated[tuple[str, ...], PlainValidator(_users)]
    excepted: Annotated[frozenset[str], PlainValidator(_left_out)] = Field(frozenset(), alias="except")


_KEYS = [field.alias or name for name, field in _Fields.model_fields.items()]


def read_policy(path: Path) -> tuple[list[Rule], frozenset[str]]:
    """The rules, and the entries of `blocked` in loose form."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"--policy {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"--policy {path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"--policy {path} is not valid TOML: {error}.") from None
    tables = []
    blocked: frozenset[str] = frozenset()
    for name, value in document.items():
        if _key(name) == "blocked":
            try:
                blocked |= _left_out(value)
            except ValueError as error:
                raise ConfigError(f"--policy {path}, blocked: {error}.") from None
        elif _key(name) == "rule" and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            tables += value
        else:
            raise ConfigError(
                f"--policy {path}: {name!r} stands outside a rule, where only `blocked` may. "
                "Start each rule with [[rule]]."
            )
    rules = [_rule(path, number, table) for number, table in enumerate(tables, 1)]
    _refuse_bare_domains(path, rules, blocked)
    return rules, blocked


def _refuse_bare_domains(path: Path, rules: list[Rule], blocked: frozenset[str]) -> None:
    """Refuse `example.org` typed for `@example.org`. It looks like `ann.lee`, so only the file's own domains tell."""
    left_out = blocked.union(*(rule.excepted for rule in rules))
    names = left_out.union(*(rule.users for rule in rules))
    for domain in sorted(left_out & {name.rpartition("@")[2] for name in names if "@" in name}):
        raise ConfigError(f"--policy {path}: {domain!r} in `blocked` or `except` is a domain. Write @{domain}.")


def _rule(path: Path, number: int, table: dict[str, Any]) -> Rule:
    given = {}
    for name, value in table.items():
        key = _key(name)
        if key == "blocked":
            raise _mistake(path, number, name, "move it to the top of the file, above the first [[rule]]")
        if key not in _KEYS:
            nearest = difflib.get_close_matches(key, _KEYS, 1) or _KEYS
            raise _mistake(path, number, name, f"no such key; use {', '.join(nearest)}")
        if key in given:
            raise _mistake(path, number, name, "it is given twice")
        given[key] = value
    try:
        fields = _Fields.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise _mistake(path, number, str(error["loc"][0]), problem_of(error)) from None
    covered = set(map(_loose, fields.users))
    for entry in sorted(fields.excepted):
        if covered.isdisjoint(loose_patterns_for(entry)):
            raise _mistake(path, number, "except", f"{entry} is not among this rule's users. Check its spelling")
    grants = {key: getattr(fields, key) for key in given if key in Rights.model_fields}
    return Rule(number, fields.users, grants, fields.excepted)


def _key(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _mistake(path: Path, number: int, key: str, problem: str) -> ConfigError:
    return ConfigError(f"--policy {path}, rule {number}, {key}: {problem}.")
