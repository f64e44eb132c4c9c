"""Addresses that the gateway writes to or from, and the allow-lists that judge them.

An address is parsed once, here, and only the parsed form travels on. The grammar is far narrower than RFC 5322:
whatever two programs could read as different recipients (comments, groups, routes, quoted local parts, `%`, `!`,
encoded words) is refused rather than interpreted. It does take what real senders have and RFC 5321 forbids, where that
has one reading: a long local part, dots anywhere in it, and an underscore in the domain. Case is folded for ASCII only,
so no Unicode letter equals an ASCII one.
"""

import re
import string
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import idna

_MAX_LENGTH = 1000
_MAX_LOCAL_BYTES = 400
_LOCAL = re.compile(r"(?!\.+\Z)[\w#$&'*+/=?^`{|}~.-]+")
_STRAY_DOT = re.compile(r"^\.|\.\.|\.\Z")
_NAMED = re.compile(r'(?:"(?P<quoted>(?:[^"\\]|\\.)*)"\s*|(?P<plain>[^"<>@,;:\\]*))<(?P<address>[^<>]*)>')
_LIST_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*+"?|[^,;])+')
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]+")  # what no header may hold
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@dataclass(frozen=True, slots=True)
class Address:
    local: str
    domain: str  # lower-case ASCII
    name: str = field(default="", compare=False)

    @property
    def bare(self) -> str:
        return f"{self.local}@{self.domain}"

    @property
    def key(self) -> str:
        """The form in which two addresses are compared."""
        return fold(self.bare)


def addr_spec(bare: str) -> str:
    """A parsed address as headers and SMTP must spell it: a local part with a stray dot goes in quotes."""
    local, _, domain = bare.rpartition("@")
    return f'"{local}"@{domain}' if _STRAY_DOT.search(local) else bare


def fold(text: str) -> str:
    return text.translate(_ASCII_LOWER)


def lower(text: str) -> str:
    """Lower case, except where that would turn another letter into an ASCII one, as it does the Kelvin sign."""
    if text.isascii():
        return text.lower()
    return "".join(char if not char.isascii() and char.lower()[0].isascii() else char.lower() for char in text)


def parse_domain(text: str) -> str:
    """The domain in lower-case ASCII. Host names and container networks have underscores, which IDNA forbids."""
    try:
        domain = idna.encode(lower(text.replace("_", "x") if text.isascii() else text)).decode()
    except UnicodeError:
        raise ValueError("the domain is not a valid name") from None
    if domain.endswith("."):
        raise ValueError("the domain ends in a dot")
    return text.lower() if text.isascii() else domain


def parse_address(text: str) -> Address:
    """Parse `ann@example.org` or `Ann Lee <ann@example.org>`. A ValueError says what is wrong, without the input."""
    if len(text) > _MAX_LENGTH or CONTROLS.search(text):
        raise ValueError("it is too long, or holds a line break or control character")
    bare, name = text.strip(), ""
    if named := _NAMED.fullmatch(bare):
        bare = named["address"].strip()
        name = re.sub(r"\\(.)", r"\1", named["quoted"] or named["plain"] or "").strip()
    local, _, domain = bare.rpartition("@")
    if local[:1] == local[-1:] == '"' and _STRAY_DOT.search(local[1:-1]):
        local = local[1:-1]
    if not _LOCAL.fullmatch(local) or "=?" in local or len(local.encode()) > _MAX_LOCAL_BYTES:
        raise ValueError("write it as name@example.org or Name <name@example.org>, and quote a name that holds a comma")
    if not unicodedata.is_normalized("NFKC", local):
        raise ValueError("it holds a character that only looks like a letter or digit")
    return Address(local, parse_domain(domain), name)


def split_addresses(text: str) -> list[str]:
    """Split a typed list at the commas and semicolons that stand outside quotes."""
    return [item.strip() for item in _LIST_ITEM.findall(text) if item.strip()]


@dataclass(frozen=True, slots=True)
class AllowList:
    """Patterns in compared form: `ann@example.org`, `@example.org`, `*`, or `self`."""

    patterns: tuple[str, ...] = ()

    @classmethod
    def parse(cls, patterns: Iterable[str], *, accept_self: bool = False) -> "AllowList":
        return cls(tuple(dict.fromkeys(_pattern(fold(pattern.strip()), accept_self) for pattern in patterns)))

    @property
    def named(self) -> tuple[Address, ...]:
        """The addresses that stand in the list in full."""
        return tuple(parse_address(pattern) for pattern in self.patterns if pattern.find("@") > 0)

    def allows(self, address: Address, login: str = "") -> bool:
        if "self" in self.patterns and address.key == fold(login):
            return True
        return any(pattern in self.patterns for pattern in ("*", f"@{address.domain}", address.key))


def _pattern(text: str, accept_self: bool) -> str:
    if text == "*" or (text == "self" and accept_self):
        return text
    try:
        if "*" not in text:
            return f"@{parse_domain(text[1:])}" if text.startswith("@") else parse_address(text).key
    except ValueError:
        pass
    forms = "ann@example.org, @example.org, self or *" if accept_self else "ann@example.org, @example.org or *"
    raise ValueError(f"{text!r} is not of the form {forms}")
