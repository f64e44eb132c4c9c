"""The numbers of a DOCX's lists and clauses. Word stores only the rules, yet people refer to "4.2"."""

import re
from typing import Any

_ROMAN = [(100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")]


def value_of(element: Any, path: str) -> str | None:
    """The `val` of a descendant, in any namespace: "" if it has none, None if there is no such descendant."""
    found = element.find("{*}" + path.replace("/", "/{*}"))
    return None if found is None else attribute(found, "val")


class Numbering:
    def __init__(self, parts: list[Any]) -> None:
        """`parts` are the roots of numbering.xml and styles.xml."""

        def by_id(tag: str, key: str) -> dict[str, Any]:
            return {attribute(element, key): element for part in parts for element in part.iterfind(f"{{*}}{tag}")}

        self._styles = by_id("style", "styleId")
        self._lists = by_id("num", "numId")
        self._definitions = by_id("abstractNum", "abstractNumId")
        self._counts: dict[str, list[int]] = {}
        self._started: set[str] = set()

    def label(self, paragraph: Any) -> str:
        """What stands before this paragraph. Call it for each paragraph in order."""
        source = paragraph
        if value_of(source, "pPr/numPr/numId") is None:
            source = self._styles.get(value_of(paragraph, "pPr/pStyle") or "", paragraph)
        list_id = value_of(source, "pPr/numPr/numId") or ""
        if list_id not in self._lists:
            return ""
        definition = value_of(self._lists[list_id], "abstractNumId") or ""
        levels = self._definitions[definition].findall("{*}lvl") if definition in self._definitions else []
        depth = int(value_of(source, "pPr/numPr/ilvl") or 0)
        if not 0 <= depth < len(levels) or value_of(levels[depth], "numFmt") == "bullet":
            return "  " * min(depth, 8) + "- "
        counts = self._counts.setdefault(definition, [0] * len(levels))
        if list_id not in self._started and value_of(self._lists[list_id], "lvlOverride/startOverride"):
            counts[depth] = 0
        self._started.add(list_id)
        counts[depth:] = [counts[depth] + 1] + [0] * (len(levels) - depth - 1)

        def number(match: re.Match[str]) -> str:
            index = min(int(match[1]) - 1, depth)
            start = int(value_of(levels[index], "start") or 1)
            return _spell(start + max(counts[index], 1) - 1, value_of(levels[index], "numFmt") or "")

        label = re.sub(r"%([1-9])", number, value_of(levels[depth], "lvlText") or "")
        return f"{label} " if label else ""


def attribute(element: Any, name: str) -> str:
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _spell(number: int, style: str) -> str:
    text = str(number)
    if style.endswith("Letter") and 0 < number <= 26:
        text = chr(ord("a") + number - 1)
    elif style.endswith("Roman") and 0 < number < 400:
        text = ""
        for size, letters in _ROMAN:
            times, number = divmod(number, size)
            text += letters * times
    return text.upper() if style.startswith("upper") else text
