"""Reads office XML by local names, so that a format's strict, transitional and older namespaces all read alike."""

import math
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from lxml import etree

Element = Any
"""An lxml element."""


def name_of(element: Element) -> str:
    return _local(element.tag)


@lru_cache(maxsize=1024)
def _local(tag: object) -> str:
    return tag.rpartition("}")[2] if isinstance(tag, str) else ""


def attributes(element: Element | None) -> dict[str, str]:
    return {} if element is None else {key.rpartition("}")[2]: value for key, value in element.items()}


def attribute(element: Element | None, name: str) -> str:
    return "" if element is None else attributes(element).get(name, "")


def child(element: Element | None, path: str) -> Element | None:
    """The first descendant at a path such as `pPr/numPr`."""
    for name in path.split("/"):
        if element is None:
            break
        element = next(element.iterchildren(f"{{*}}{name}"), None)
    return element


def value_of(element: Element | None, path: str) -> str | None:
    """The `val` of a descendant: "" if it has none, None if there is no such descendant."""
    found = child(element, path)
    return None if found is None else attribute(found, "val")


def is_on(value: str | None) -> bool:
    """Whether a switch, as `value_of` gives it, is on."""
    return value not in (None, "0", "false", "off")


def number(text: str | None, default: float = 0) -> float:
    try:
        value = float(text or "")
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def parse(data: bytes) -> Element:
    return etree.fromstring(data.removeprefix(BOM_UTF8).lstrip(), etree.XMLParser(resolve_entities=False))


def salvage(data: bytes) -> Element:
    """As much as can be read of a part that the file can do without, such as its styles."""
    root = etree.fromstring(data, etree.XMLParser(resolve_entities=False, recover=True)) if data.strip() else None
    return etree.Element("empty") if root is None else root


def stream(pieces: Iterable[bytes], *names: str, starts: bool = False) -> Iterator[tuple[str, Element]]:
    """("end", element) for each element with one of these names; with `starts`, also ("start", element)."""
    events = ("start", "end") if starts else ("end",)
    parser = etree.XMLPullParser(events, tag=[f"{{*}}{name}" for name in names], resolve_entities=False)
    for piece in pieces:
        parser.feed(piece)
        yield from parser.read_events()
    parser.close()
    yield from parser.read_events()


def release(element: Element) -> None:
    """Free a streamed element and its earlier siblings."""
    element.clear()
    while element.getprevious() is not None:
        del element.getparent()[0]
