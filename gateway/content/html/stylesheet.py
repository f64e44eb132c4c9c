"""Which declarations apply to which element: the CSS cascade, for the properties that can hide text."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, SelectolaxError

Declarations = dict[str, tuple[str, bool]]
"""Property to its value and whether that is `!important`."""

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:([0-9a-f]{1,5})\s?|(.))")
_STRUCTURE = re.compile(r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|[^{}])*+([{}]|\Z)""")
_COMPOUND = re.compile(r"[\w.#:*-]+")
# The reader is taken to be at a desk: rules for phones, print and dark mode are left out.
_APPLIES = re.compile(
    r"@(?:supports|layer)\b.*|@media(?:\s|,|\bonly\b|\ball\b|\bscreen\b|\band\b|\(\s*min-[\w-]+\s*:[^()]*\))*+",
    re.DOTALL,
)
_PROPERTIES = frozenset(
    {"display", "visibility", "opacity", "font-size", "color", "background-color", "background-image", "overflow"}
    | {"width", "height", "max-width", "max-height", "position", "left", "top", "right", "margin-left", "margin-top"}
    | {"text-indent", "clip", "clip-path", "transform", "white-space"}
)
_SHORTHANDS = {"background": "background-color", "overflow-x": "overflow", "overflow-y": "overflow"}
_FONT_SIZE = re.compile(r"(?:^|\s)(0|[\d.]{1,10}(?:[a-z]{2,3}|%))(?:[\s/]|$)")
_MAX_QUICK_SELECTORS = 20


class NotQuick(Exception):
    """This page could take long enough to hold up other calls."""


def parse_declarations(css: str) -> Declarations:
    css = css.lower()
    if "\\" in css or "/*" in css:
        css = _ESCAPE.sub(lambda match: match[2] or chr(int(match[1], 16)), _COMMENT.sub("", css))
    found: Declarations = {}
    for declaration in css.split(";"):
        name, _, value = declaration.partition(":")
        name = name.strip()
        value, important, _ = value.partition("!")
        if name == "font" and (size := _FONT_SIZE.search(value)):
            name, value = "font-size", size[1]
        name = _SHORTHANDS.get(name, name)
        if name in _PROPERTIES and (important or name not in found or not found[name][1]):
            found[name] = (value.strip(), bool(important))
    return found


def override(earlier: Declarations, later: Declarations) -> Declarations:
    kept = {name: value for name, value in earlier.items() if value[1] and name in later and not later[name][1]}
    return earlier | later | kept


def match_rules(tree: LexborHTMLParser, *, quick: bool) -> dict[int, Declarations]:
    """What the page's style sheets declare for each element, by its `mem_id`."""
    rules = [
        (selector.strip(), declarations)
        for sheet in tree.tags("style")
        if _APPLIES.fullmatch(f"@media {sheet.attributes.get('media') or ''}".lower())
        for selectors, block in _rules(sheet.text())
        if (declarations := parse_declarations(block))
        for selector in ([selectors] if "(" in selectors else selectors.split(","))
    ]
    # Matching selectors with combinators can take exponential time.
    if quick and (len(rules) > _MAX_QUICK_SELECTORS or not all(_COMPOUND.fullmatch(rule[0]) for rule in rules)):
        raise NotQuick
    matched: dict[int, Declarations] = {}
    for selector, declarations in sorted(rules, key=lambda rule: _specificity(rule[0])):
        try:
            nodes = tree.css(selector)
        except SelectolaxError:
            continue  # a browser skips what it cannot parse, too
        for node in nodes:
            earlier = matched.get(node.mem_id)
            matched[node.mem_id] = override(earlier, declarations) if earlier else declarations
    return matched


def _rules(css: str) -> Iterator[tuple[str, str]]:
    """Each (selectors, declarations) that is not inside an at-rule for some other kind of screen."""
    open_blocks: list[tuple[str, bool]] = []
    for token in _STRUCTURE.finditer(_COMMENT.sub("", css)):
        if token[1] == "{":
            prelude = token[0][:-1].rpartition(";")[2].strip()
            applies = not prelude.startswith("@") or bool(_APPLIES.fullmatch(prelude.lower()))
            open_blocks.append((prelude, applies and (not open_blocks or open_blocks[-1][1])))
        elif open_blocks:
            prelude, applies = open_blocks.pop()
            if applies and prelude and not prelude.startswith("@"):
                yield prelude, token[0].removesuffix("}")


def _specificity(selector: str) -> tuple[int, int, int]:
    return selector.count("#"), sum(map(selector.count, ".[:")), len(re.findall(r"(?:^|[\s>+~])[a-zA-Z]", selector))
