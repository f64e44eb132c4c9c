"""Works out the numbers of a DOCX's lists and clauses. Word stores only the rules, yet people refer to "4.2"."""

import re

from gateway.content.documents.markup import Element, attribute, child, number, value_of

_ROMAN = [(100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")]


class Numbering:
    def __init__(self, parts: list[Element]) -> None:
        """`parts` are the roots of numbering.xml and styles.xml."""

        def by_id(tag: str, key: str) -> dict[str, Element]:
            return {attribute(element, key): element for part in parts for element in part.iterfind(f"{{*}}{tag}")}

        self._styles = by_id("style", "styleId")
        self._lists = by_id("num", "numId")
        self._definitions = by_id("abstractNum", "abstractNumId")
        self._counts: dict[str, list[int]] = {}
        self._started: set[str] = set()

    def label(self, paragraph: Element) -> str:
        """What stands before this paragraph. Call it for each paragraph in order."""
        if child(paragraph, "pPr") is None:
            return ""
        source = paragraph
        if value_of(source, "pPr/numPr/numId") is None:
            source = self._styles.get(value_of(paragraph, "pPr/pStyle") or "", paragraph)
        list_id = value_of(source, "pPr/numPr/numId") or ""
        if list_id not in self._lists:
            return ""
        definition = value_of(self._lists[list_id], "abstractNumId") or ""
        levels = self._definitions[definition].findall("{*}lvl") if definition in self._definitions else []
        depth = int(number(value_of(source, "pPr/numPr/ilvl")))
        if not 0 <= depth < len(levels) or value_of(levels[depth], "numFmt") == "bullet":
            return "  " * min(depth, 8) + "- "
        counts = self._counts.setdefault(definition, [0] * len(levels))
        if list_id not in self._started and value_of(self._lists[list_id], "lvlOverride/startOverride"):
            counts[depth] = 0
        self._started.add(list_id)
        counts[depth:] = [counts[depth] + 1] + [0] * (len(levels) - depth - 1)

        def spelled(match: re.Match[str]) -> str:
            index = min(int(match[1]) - 1, depth)
            start = int(number(value_of(levels[index], "start"), 1))
            return _spell(start + max(counts[index], 1) - 1, value_of(levels[index], "numFmt") or "")

        label = re.sub(r"%([1-9])", spelled, value_of(levels[depth], "lvlText") or "")
        return f"{label} " if label else ""


def _spell(count: int, style: str) -> str:
    text = str(count)
    if style.endswith("Letter") and 0 < count <= 26:
        text = chr(ord("a") + count - 1)
    elif style.endswith("Roman") and 0 < count < 400:
        text = ""
        for size, letters in _ROMAN:
            times, count = divmod(count, size)
            text += letters * times
    return text.upper() if style.startswith("upper") else text
