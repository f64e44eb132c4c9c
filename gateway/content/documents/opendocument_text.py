"""Turns OpenDocument's paragraphs, tables and shapes into text, as their styles show them."""

from collections.abc import Callable, Iterator

from gateway.content.documents.markup import Element, attribute, attributes, name_of, number
from gateway.content.documents.output import table_row
from gateway.content.documents.runs import (
    PAPER,
    PERHAPS_PAPER,
    PLAIN,
    TICKED,
    UNKNOWN,
    UNTICKED,
    Look,
    Run,
    Writer,
    apart,
    colour_of,
    with_target,
)

_SKIPPED = frozenset(
    {"tracked-changes", "creator", "creator-initials", "date", "desc", "page-number", "forms", "binary-data", "script"}
    | {"note-citation", "footnote-citation", "endnote-citation", "title"}
)
_CHARACTERS = {"tab": "\t", "tab-stop": "\t", "line-break": "\n"}
_ASIDES = {"note": "Note", "footnote": "Note", "endnote": "Note", "annotation": "Comment"}
_LISTS = ("list", "ordered-list", "unordered-list")
_SHAPES = ("frame", "custom-shape", "rect", "ellipse", "circle", "polygon", "path", "caption", "g", "text-box")
_DEEPEST_STYLE = 30


class Walker:
    def __init__(self, writer: Writer, roots: list[Element], load: Callable[[str], Element | None]) -> None:
        """`roots` hold the styles. `load` gives another part of the file by its path."""
        self._writer = writer
        self._roots = roots
        self._load = load
        self._styles: dict[tuple[str, str], Element] = {}
        self._resolved: dict[tuple[str, str], dict[str, str]] = {}
        self._controls: dict[str, Element] = {}
        for root in roots:
            self.learn(root)

    def learn(self, root: Element) -> None:
        """Take note of the styles and the form controls within an element."""
        for style in root.iter("{*}style"):
            self._styles[attribute(style, "family"), attribute(style, "name")] = style
        for form in root.iter("{*}form"):
            self._controls |= {attribute(control, "id"): control for control in form}

    def properties(self, element: Element) -> dict[str, str]:
        """What an element's style, and those that it is based on, set."""
        name = attribute(element, "style-name")
        if not name:
            return {}
        tag = name_of(element)
        family = {"p": "paragraph", "h": "paragraph", "span": "text", "a": "text", "page": "drawing-page"}.get(tag, tag)
        key = ("graphic" if tag in _SHAPES else family, name)
        if key not in self._resolved:
            merged: dict[str, str] = {}
            for _ in range(_DEEPEST_STYLE):
                if (style := self._styles.get((key[0], name))) is None:
                    break
                for group in style.iterchildren("{*}*"):
                    merged = attributes(group) | merged
                    if any(map(attributes, group.iterchildren("{*}background-image"))):
                        merged["fill"] = "bitmap"
                name = attribute(style, "parent-style-name")
            self._resolved[key] = merged
        return self._resolved[key]

    def text(self, body: Element) -> Iterator[str]:
        """The lines of a text document. The page may be coloured, and a floating shape may lie behind any paragraph."""
        shapes = body.iter(*(f"{{*}}{name}" for name in _SHAPES[:-1]))
        floating = any(self.properties(shape).get("wrap") == "run-through" for shape in shapes)
        pages = (page for root in self._roots for page in root.iter("{*}page-layout-properties"))
        painted = any(attribute(page, "fill") not in ("", "none") or _ground(attributes(page)) for page in pages)
        return self._blocks(body, Look(grounds=UNKNOWN if painted else PERHAPS_PAPER if floating else PAPER))

    def slide(self, page: Element) -> Iterator[str]:
        return self._blocks(page, Look(grounds=UNKNOWN))

    def margins(self, kind: str) -> Iterator[str]:
        for page in (page for root in self._roots for page in root.iter("{*}master-page")):
            for area in page:
                if name_of(area).startswith(kind):
                    yield from self.slide(area)

    def cell(self, cell: Element, shown: str = "") -> str:
        """The text of a sheet's cell, with its comment. `shown` stands in for its paragraphs."""
        look = Look(self._look(cell, PLAIN).struck, grounds=UNKNOWN)
        own = [self._writer.text([(shown, look)])] if shown else []
        others = []
        for element in cell:
            if name_of(element) == "annotation":
                others.append(f"[Comment: {' '.join(self.slide(element))}]")
            elif name_of(element) != "p":
                others += self._blocks([element], look)
            elif not shown:
                own.append(self._writer.text(self._runs(element, look)))
        return " ".join(own + others)

    def _blocks(self, elements: Element, outer: Look, list_depth: int = 0) -> Iterator[str]:
        for element in elements:
            name = name_of(element)
            if not name or name in _SKIPPED:
                continue
            look = self._look(element, outer)
            if name in ("p", "h"):
                if text := self._writer.text(self._runs(element, look)).strip():
                    yield "  " * (list_depth - 1) + "- " + text if list_depth and name == "p" else text
            elif name == "table-row":
                yield table_row(" ".join(self._blocks([cell], look)) for cell in element.iterchildren("{*}*"))
            elif name == "notes":
                yield from (f"Notes: {line}" for line in self._blocks(element, look))
            elif name in ("control", "object"):
                yield from filter(None, [self._writer.text([(self._embedded(element), look)])])
            else:
                yield from self._blocks(element, look, list_depth + (name in _LISTS))

    def _runs(self, parent: Element, outer: Look) -> Iterator[Run]:
        yield _spaced(parent.text), outer
        for element in parent:
            name, look = name_of(element), outer
            if name == "s":
                yield " " * min(int(number(attribute(element, "c"), 1)), 100), look
            elif name in _CHARACTERS:
                yield _CHARACTERS[name], look
            elif name in _ASIDES:
                text = " ".join(self._blocks(element, Look(hidden=look.hidden, grounds=UNKNOWN)))
                yield f" [{_ASIDES[name]}: {text}]" if text else "", PLAIN
            elif name in _SHAPES:
                lines = list(self._blocks([element], Look(hidden=look.hidden, grounds=look.grounds)))
                in_line = len(lines) == 1 and attribute(element, "anchor-type") == "as-char"
                yield lines[0] if in_line else apart(lines), PLAIN
            elif name in ("control", "fieldmark"):
                yield self._embedded(element), look
            elif name and name != "page-number":
                runs = list(self._runs(element, self._look(element, look)))
                yield from with_target(runs, attribute(element, "href"))
            yield _spaced(element.tail), outer

    def _embedded(self, element: Element) -> str:
        """What a form's control, a form field or an equation shows."""
        if name_of(element) == "object":
            inner = self._load(f"{attribute(element, 'href').removeprefix('./').rstrip('/')}/content.xml")
            formula = next((element if inner is None else inner).iter("{*}math"), None)
            return "" if formula is None else formula.findtext(".//{*}annotation") or " ".join(formula.itertext())
        if name_of(element) == "fieldmark":
            given = [(attribute(entry, "name"), attribute(entry, "value")) for entry in element]
            if attribute(element, "type").endswith("FORMCHECKBOX"):
                return TICKED if ("Checkbox_Checked", "true") in given else UNTICKED
            entries = [value for key, value in given if key == "Dropdown_ListEntry"]
            chosen = int(number(dict(given).get("Dropdown_Selected")))
            return entries[chosen] if 0 <= chosen < len(entries) else ""
        control = self._controls.get(attribute(element, "control"))
        if control is None or name_of(control) == "password":
            return ""
        state = attributes(control)
        if name_of(control) in ("checkbox", "radio"):
            ticked = state.get("current-state") == "checked" or state.get("current-selected") == "true"
            return f"{TICKED if ticked else UNTICKED} {state.get('label', '')}".strip()
        options = (attribute(option, "label") for option in control if attribute(option, "current-selected") == "true")
        return ", ".join(options) or state.get("current-value") or state.get("label", "")

    def _look(self, element: Element, look: Look) -> Look:
        name = name_of(element)
        if name == "hidden-text" or (name == "section" and attribute(element, "display") == "none"):
            look = look._replace(hidden=look.hidden or attribute(element, "is-hidden") != "false")
        style = self.properties(element)
        if not style:
            return look
        if line := style.get("text-line-through-style") or style.get("text-crossing-out"):
            look = look._replace(struck=line != "none")
        if position := style.get("text-position", "").partition(" ")[0]:
            lift = {"super": 1, "sub": -1}.get(position) or number(position.removesuffix("%"))
            look = look._replace(shift=(lift > 0) - (lift < 0))
        if size := style.get("font-size"):
            points = look.points * number(size[:-1], 100) / 100 if size.endswith("%") else look.points
            look = look._replace(points=number(size[:-2], points) if size.endswith("pt") else points)
        if "color" in style or "use-window-font-color" in style:
            is_automatic = style.get("use-window-font-color") == "true"
            look = look._replace(colour=None if is_automatic else colour_of(style.get("color")))
        if name in _SHAPES or style.get("fill") not in (None, "none"):
            look = look._replace(grounds=UNKNOWN)
        elif ground := _ground(style):
            look = look._replace(grounds=frozenset({ground}))
        return look._replace(
            hidden=look.hidden or style.get("display") == "none", font=style.get("font-name", look.font)
        )


def _ground(style: dict[str, str]) -> tuple[int, int, int] | None:
    return colour_of(style.get("background-color") or style.get("text-background-color"))


def _spaced(text: str | None) -> str:
    """The text with each line end as a space, which is all that one means in the XML."""
    return text.replace("\n", " ") if text else ""
