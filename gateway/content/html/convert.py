"""Walks a page and writes what is visible.

Rules:
- Hidden text is counted and left out. Nothing is fetched.
- A link's target follows its words as `<url>`, and a picture is only its description, so no Markdown is made.
- The walk keeps its own stack: depth costs no recursion.
"""

import re
from dataclasses import dataclass
from string import ascii_lowercase

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from gateway.content.html.declarations import Declarations, override, parse_style
from gateway.content.html.lines import Lines, Table
from gateway.content.html.style import STYLED_TAGS, STYLING_ATTRIBUTES
from gateway.content.html.stylesheet import Cascade, cascade
from gateway.content.html.visibility import Grounds, Look, look_of

Attributes = dict[str, str | None]

_NOT_TEXT = frozenset({"head", "script", "style", "title", "template", "iframe", "noembed", "noframes", "desc"})
_PARAGRAPHS = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote", "pre", "hr", "dl", "figure"})
_LISTS = frozenset({"ul", "ol", "menu"})
_BLOCKS = frozenset(
    {"div", "table", "tr", "td", "th", "caption", "li", "dt", "dd", "center", "address", "form", "fieldset", "option"}
    | {"section", "article", "header", "footer", "main", "nav", "aside", "details", "summary", "figcaption"}
    | _LISTS
)
_LAID_OUT = _PARAGRAPHS | _BLOCKS | {"br", "a", "img", "svg", "input"}
_BLOCK_DISPLAYS = frozenset({"block", "flex", "grid", "list-item", "flow-root", "table", "table-row"})
_BOX_DISPLAYS = frozenset({"inline-block", "inline-flex", "inline-table", "table-cell"})
_ROW_DISPLAYS = frozenset({"flex", "inline-flex", "grid", "inline-grid"})
_NO_BORDER = re.compile(r"border:\s*+none\s*+;\s*+padding:\s*+0", re.IGNORECASE)  # Gmail's indent button
_FOR_OUTLOOK = ("[if", "[endif", "<![endif", "<!", "?xml")
_SENTENCE = re.compile(r"(?<!\S)(?:[^\W\d_]++[,.:'!]?\s++){6}|[^\W\x00-\u2fff]{12}")  # six words, or as much unspaced
_TICKS = {"checkbox": "☐☑", "radio": "○◉"}
_ROMAN = (("xl", 40), ("x", 10), ("ix", 9), ("v", 5), ("iv", 4), ("i", 1))
_DOCTYPE = re.compile(r"(?:\s|<!--.*?-->|<\?[^>]*+>)*+(<!doctype[^>]{0,300}>)", re.IGNORECASE | re.DOTALL)
_LINK = re.compile(r"(?:https?://|ftp://|mailto:|tel:)\S", re.IGNORECASE)
_SCHEME = re.compile(r"^(?:https?://|mailto:|tel:)", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-zA-Z][a-zA-Z0-9]*+)(?![:a-zA-Z])")
_NEVER_NESTS = frozenset(
    {"br", "img", "hr", "meta", "link", "input", "col", "area", "wbr", "p", "li", "td", "th", "tr", "option", "a"}
)
_MAX_DEPTH = 3000
_MAX_ALT = 100
_MAX_COLSPAN = 20


@dataclass(frozen=True)
class Rendering:
    text: str
    hidden: int = 0
    """How many characters a person would not have seen."""
    cut: bool = False
    unchecked: bool = False
    """The page has styles that were not worked out, so the text may hold some that is hidden."""
    has_marks: bool = False
    """Some text is marked as struck out, raised or lowered."""


def html_to_text(html: str, *, links: bool = True) -> Rendering:
    """The text that a person would see. `links` adds link targets and picture descriptions."""
    end = too_deep_at(html)
    try:
        tree, quirks = LexborHTMLParser(html[:end]), _is_in_quirks_mode(html)
    except SelectolaxError:  # any text is HTML, so this is how lexbor runs out of memory
        raise MemoryError from None
    rules = cascade(tree, len(html), quirks=quirks)
    walker = _Walker(rules, links, quirks)
    if tree.root:
        walker.walk(tree.root.parent or tree.root)
    text, unchecked = walker.lines.text(), walker.is_unsure or not rules.complete
    return Rendering(text, walker.hidden, end is not None, unchecked, walker.lines.has_marks)


def _is_in_quirks_mode(html: str) -> bool:
    """Whether browsers lay the page out by their old rules. Only then does the parser put a table in a paragraph."""
    doctype = _DOCTYPE.match(html)
    return not doctype or LexborHTMLParser(f"{doctype[1]}<p><table>").css_first("p > table") is not None


def too_deep_at(html: str) -> int | None:
    """Where the page's nesting passes the limit, if it does. Parsing takes time by the square of the depth."""
    if html.count("<") <= _MAX_DEPTH:
        return None
    depth = 0
    for tag in _TAG.finditer(html):
        if tag[2].lower() not in _NEVER_NESTS:
            depth = max(depth - 1, 0) if tag[1] else depth + 1
            if depth > _MAX_DEPTH:
                return tag.start()
    return None


@dataclass
class _List:
    kind: str
    """The `type` of a numbered list, and empty for bullets."""
    number: int = 1

    def next_bullet(self) -> str:
        number, self.number = self.number, self.number + 1
        if not self.kind:
            return "- "
        label = str(number)
        if self.kind in ("a", "A") and 0 < number <= 26:
            label = ascii_lowercase[number - 1]
        elif self.kind in ("i", "I") and 0 < number < 50:
            label = ""
            for letters, value in _ROMAN:
                times, number = divmod(number, value)
                label += letters * times
        return f"{label.upper() if self.kind.isupper() else label}. "


class _Walker:
    def __init__(self, rules: Cascade, links: bool, quirks: bool) -> None:
        self.lines = Lines()
        self.hidden = 0
        self.is_unsure = False
        self._rules = rules
        self._links = links
        self._quirks = quirks
        self._styles: dict[str, Declarations] = {}
        self._looks: dict[tuple[object, ...], Look] = {}
        self._backdrop: Grounds = ()  # what was painted last, and so may lie under text that is placed over it
        self._tables: list[Table] = []
        self._lists: list[_List] = []
        self._link_words: list[str] = []
        self._comments: list[str] = []

    def walk(self, document: LexborNode) -> None:
        stack: list[tuple[LexborNode, str, Look]] = []
        node, look, rules = document.first_child, Look(), self._rules.declarations
        while node is not None or stack:
            if node is None:
                node, tag, outer = stack.pop()
                if tag in _LAID_OUT and not look.removed:
                    self._leave(node, tag)
                self._set_apart(tag, look, outer)
                look = outer
            elif (tag := node.tag or "") == "-text":
                self._text(node.text_content or "", look)
            elif tag == "-comment":
                self._comments.append(node.comment_content or "")
            elif tag not in _NOT_TEXT and node.is_element_node:
                stack.append((node, tag, outer := look))
                if not look.removed:
                    attributes, from_sheets = node.attributes, rules.get(node.mem_id) if rules else None
                    if from_sheets or tag in STYLED_TAGS or not STYLING_ATTRIBUTES.isdisjoint(attributes):
                        look = self._look(tag, attributes, from_sheets, look)
                    elif look.display:
                        look = self._look(tag, attributes, None, look)  # `display` is not inherited
                    self._set_apart(tag, look, outer)
                    if tag in _LAID_OUT and not look.removed:
                        self._enter(tag, attributes, look)
                node = node.first_child
                continue
            node = node.next
        self._count_comments()

    def _look(self, tag: str, attributes: Attributes, from_sheets: Declarations | None, parent: Look) -> Look:
        """An element's look. It is cached for each parent's look, since mail repeats a few styles many times."""
        styling = [item for item in attributes.items() if item[0] in STYLING_ATTRIBUTES]
        key = (parent, tag, "href" in attributes, id(from_sheets), *styling)
        if (look := self._looks.get(key)) is None:
            if from_sheets:
                self._rules.count_use(from_sheets)
            style = attributes.get("style") or ""
            if style not in self._styles:
                self._styles[style] = parse_style(style)
            declarations = override(from_sheets, self._styles[style]) if from_sheets else self._styles[style]
            look = self._looks[key] = look_of(tag, attributes, declarations, parent, quirks=self._quirks)
        if look.grounds is not parent.grounds and not look.removed:
            self._backdrop = look.grounds
        return look

    def _set_apart(self, tag: str, look: Look, outer: Look) -> None:
        """Write a space or a line end at the edge of an inline tag that a style makes a box of its own."""
        if not (look.display or outer.display) or tag in _BLOCKS or tag in _PARAGRAPHS or look.removed:
            return
        if look.display in _BLOCK_DISPLAYS and tag != "img":
            self.lines.end_line()
        elif (look.display in _BOX_DISPLAYS or outer.display in _ROW_DISPLAYS) and self.lines.has_started:
            self.lines.write(" ")

    def _text(self, text: str, look: Look) -> None:
        if text.isspace():
            if look.removed or not (look.preformatted or self.lines.has_started):
                return
        elif look.legible:
            if not look.place.overlaid:
                self._backdrop = look.grounds
        elif not (look.place.overlaid and look.is_legible_on(self._backdrop)):
            self._count_hidden(text)
            if not look.removed and look.font_px >= 1:  # it still takes up room between its neighbours
                self.lines.write(" ")
            return
        if not look.is_sure and any(map(str.isalnum, text)):
            self.is_unsure = True
        if look.preformatted:
            self.lines.write_verbatim(text, look.marks)
        else:
            self.lines.write(text, look.marks)
        self._link_words.append(text)

    def _count_comments(self) -> None:
        """Count comments as hidden text. Of several, only those with a sentence: the rest label a template."""
        comments = [text for text in self._comments if not text.startswith(_FOR_OUTLOOK)]
        for text in comments:
            if len(comments) == 1 or _SENTENCE.search(text):
                self._count_hidden(text)

    def _count_hidden(self, text: str) -> None:
        if any(map(str.isalnum, text)):
            self.hidden += len(" ".join(text.split()))

    def _enter(self, tag: str, attributes: Attributes, look: Look) -> None:
        if self.lines.has_started or tag in _PARAGRAPHS:
            self._break_at(tag)
        if tag == "br":
            self.lines.line_break()
        elif tag == "a":
            self._link_words = []
        elif tag in ("img", "svg"):
            self._backdrop = (None,)
            if attributes.get("alt"):
                self._picture(attributes, look)
        elif tag == "input":
            self._input(attributes, look)
        elif tag == "blockquote":
            self.lines.quote_depth += _is_quote(attributes)
        elif tag in _LISTS:
            kind = (attributes.get("type") or "1") if tag == "ol" else ""
            self._lists.append(_List(kind, _number(attributes.get("start"), 1)))
            self.lines.list_depth += 1
        elif tag == "li":
            own = self._lists[-1] if self._lists else _List("")
            own.number = _number(attributes.get("value"), own.number)
            self.lines.bullet = own.next_bullet()
        elif tag == "table":
            if self._tables:
                self._tables[-1].row_has_table = True
            self._tables.append(Table(is_layout=attributes.get("role") in ("presentation", "none")))
        elif tag in ("td", "th") and self._tables:
            self._tables[-1].has_headings |= tag == "th"
            self.lines.start_cell(self._tables[-1])

    def _leave(self, node: LexborNode, tag: str) -> None:
        if self.lines.has_started or tag in _PARAGRAPHS:
            self._break_at(tag)
        if tag == "a":
            self._link_target(node.attrs.get("href") or "")
        elif tag == "blockquote":
            self.lines.quote_depth -= _is_quote(node.attributes)
        elif tag in _LISTS:
            self._lists.pop()
            self.lines.list_depth -= 1
        elif tag == "li":
            self.lines.bullet = ""
        elif tag == "table":
            self._tables.pop()
        elif tag == "tr" and self._tables:
            self.lines.end_row(self._tables[-1])
        elif tag in ("td", "th") and self._tables:
            columns, rows = (_number(node.attrs.get(name), 1) for name in ("colspan", "rowspan"))
            self.lines.end_cell(self._tables[-1], min(columns, _MAX_COLSPAN), rows)

    def _break_at(self, tag: str) -> None:
        if tag in _PARAGRAPHS:
            self.lines.end_paragraph()
        elif tag in _BLOCKS:
            self.lines.end_line()

    def _input(self, attributes: Attributes, look: Look) -> None:
        """Write a form's field as it was filled in."""
        kind = (attributes.get("type") or "").lower()
        if kind in _TICKS and look.shows_pictures:
            self.lines.write(f" {_TICKS[kind]['checked' in attributes]} ")
        elif kind not in ("hidden", "password", "image", "file", "range", "color", *_TICKS) and attributes.get("value"):
            self._text(f" {attributes['value']} ", look)

    def _picture(self, attributes: Attributes, look: Look) -> None:
        description = " ".join((attributes.get("alt") or "")[:_MAX_ALT].split())
        if not look.shows_pictures or min(_number(attributes.get(side), 99) for side in ("width", "height")) <= 2:
            self._count_hidden(description)
        elif description and self._links:
            self.lines.write(f" (image: {description}) ")
            self._link_words.append(description)

    def _link_target(self, href: str) -> None:
        url = "".join(href.split())
        words = "".join(self._link_words).strip()
        self._link_words = []
        if self._links and words and _LINK.match(url) and _bare(url) != _bare(words):
            self.lines.write(f" <{url}>")


def _is_quote(blockquote: Attributes) -> bool:
    return not _NO_BORDER.search(blockquote.get("style") or "")


def _bare(url: str) -> str:
    return _SCHEME.sub("", url).rstrip("/")


def _number(value: str | None, default: int) -> int:
    digits = (value or "").strip().removesuffix("px")
    return int(digits) if digits.isdecimal() and len(digits) < 10 else default
