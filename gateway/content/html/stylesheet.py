"""Works out which of a page's style rules apply to which element: the CSS cascade.

The reader is taken to be at a desk, so rules for phones, print and dark mode are left out.
"""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import tinycss2
from selectolax.lexbor import LexborHTMLParser

from gateway.content.html.declarations import Declarations, from_nodes, override
from gateway.content.html.selectors import Elements, Invalid, Match, Matcher, TooComplex
from gateway.content.html.values import (
    SCREEN_HEIGHT,
    SCREEN_WIDTH,
    Token,
    number,
    significant,
    split_at_commas,
    tokenize,
)

_STEPS_PER_CHARACTER = 3  # to tokenise
_MOST_CHARACTERS_APPLIED = 1_000_000
_SIZES = {"width": SCREEN_WIDTH, "height": SCREEN_HEIGHT, "color": 8, "pixel-ratio": 1, "monochrome": 0}
_SIZES |= {"inline-size": SCREEN_WIDTH}
_STATES = {"orientation": "landscape", "prefers-color-scheme": "light", "hover": "hover", "pointer": "fine"}
_STATES |= {"prefers-reduced-motion": "no-preference", "forced-colors": "none", "scripting": "none"}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}


@dataclass
class Cascade:
    declarations: dict[int, Declarations] = field(default_factory=dict)
    """By the element's `mem_id`. Elements that the same rules match share one object."""
    complete: bool = True
    """False if there were too many rules to apply them all, or some of a kind that is not worked out."""
    _characters_left: int = _MOST_CHARACTERS_APPLIED

    def count_use(self, declarations: Declarations) -> None:
        """Note that these are worked out once more. Past a limit, no rule applies to any further element."""
        self._characters_left -= sum(len(declared.value) + 10 for declared in declarations.values())
        if self._characters_left < 0:
            self.declarations.clear()
            self.complete = False


class _Rule(NamedTuple):
    outside_layers: bool
    specificity: int
    elements: Elements
    declarations: Declarations


def cascade(tree: LexborHTMLParser, size: int, *, quirks: bool) -> Cascade:
    """Apply the page's style sheets to its elements. `size` is the page's length, which sets the budget."""
    reader, found = _Reader(Matcher(tree, size, quirks=quirks)), Cascade()
    try:
        for sheet in tree.tags("style"):
            media, kind = (sheet.attributes.get(name) or "" for name in ("media", "type"))
            if kind.lower() in ("", "text/css"):
                reader.read_sheet(sheet.text(), media)
    except (TooComplex, RecursionError):
        found.complete = False
    if reader.skipped_rules or tree.css_first('link[rel~=stylesheet i][href*="data:" i]') is not None:
        found.complete = False
    for rule in sorted(reader.rules, key=lambda rule: rule[:2]):
        merged: dict[int, tuple[Declarations, Declarations]] = {}  # holds on to the first, whose id is the key
        for key in rule.elements:
            if (earlier := found.declarations.get(key)) is None:
                found.declarations[key] = rule.declarations
                continue
            if id(earlier) not in merged:
                merged[id(earlier)] = earlier, override(earlier, rule.declarations)
            found.declarations[key] = merged[id(earlier)][1]
    return found


class _Reader:
    def __init__(self, matcher: Matcher) -> None:
        self.rules: list[_Rule] = []
        self.skipped_rules = False
        self._matcher = matcher

    def read_sheet(self, css: str, media: str) -> None:
        self._matcher.spend(_STEPS_PER_CHARACTER * (len(css) + len(media)))
        if _media_applies(tokenize(media)):
            self._read(tinycss2.parse_stylesheet(tokenize(css)), [], outside_layers=True)

    def _read(self, nodes: Sequence[Token], matches: list[Match], outside_layers: bool) -> None:
        """Collect the rules in a sheet or a block. `matches` are those of the rule that the block is in."""
        if matches and (declarations := from_nodes(nodes)):
            for elements, specificity in matches:
                self._matcher.spend(len(elements) * (1 + len(declarations) // 20))
                self.rules.append(_Rule(outside_layers, specificity, elements, declarations))
        for node in nodes:
            if node.type == "qualified-rule":
                try:
                    own = self._matcher.match_list(node.prelude, self._matcher.union(matches) if matches else None)
                except Invalid:
                    continue
                if any(match.elements for match in own):
                    self._read(tinycss2.parse_blocks_contents(node.content), own, outside_layers)
            elif node.type == "at-rule" and _is_unchecked(node):
                self.skipped_rules = True
            elif node.type == "at-rule" and node.content and _applies(node.lower_at_keyword, node.prelude):
                inner = tinycss2.parse_blocks_contents(node.content)
                self._read(inner, matches, outside_layers and node.lower_at_keyword != "layer")


def _is_unchecked(rule: Token) -> bool:
    """Whether an at-rule brings styles or defaults that are not read here, and that need no fetching."""
    keyword = rule.lower_at_keyword
    return keyword == "property" or (keyword == "import" and "data:" in tinycss2.serialize(rule.prelude).lower())


def _applies(keyword: str, prelude: list[Token]) -> bool:
    if keyword == "supports":
        return _holds(prelude, supports=True)
    return _media_applies(prelude) if keyword in ("media", "container") else keyword in ("layer", "scope")


def _media_applies(tokens: list[Token]) -> bool:
    return not significant(tokens) or any(map(_holds, split_at_commas(tokens)))


def _holds(condition: Iterable[Token], supports: bool = False) -> bool:
    """Whether a media or `@supports` condition holds: terms joined by `and` or `or`, perhaps after `not`.

    With `supports`, all but other engines' features hold.
    """
    tokens = significant(condition)
    words = {token.lower_value for token in tokens if token.type == "ident"}
    terms = [word in ("all", "screen") for word in words - {"and", "or", "not", "only"}]
    for token in tokens:
        if token.type == "() block":
            inner = significant(token.content)
            if any(part.type == "() block" for part in inner):
                terms.append(_holds(inner, supports))
            else:
                terms.append(not re.search("-(?:moz|ms|o)-", token.serialize()) if supports else _has_feature(inner))
        elif token.type != "ident":
            terms.append(supports)
    return bool(terms) and (any(terms) if "or" in words else all(terms)) != ("not" in words)


def _has_feature(tokens: list[Token]) -> bool:
    """Whether the screen meets a media feature: `min-width: 600px`, `400px <= width < 900px` and the like."""
    written = next((token.lower_value for token in tokens if token.type == "ident"), "")
    name = re.sub("-webkit-|min-|max-|device-|any-", "", written)
    if name not in _SIZES:
        return name in _STATES and tokens[-1].serialize().lower() in (_STATES[name], written)
    sizes = [_SIZES[name] if token.type == "ident" else number(token) for token in tokens if token.type != "literal"]
    signs = re.findall("[<>]=?|[=:]", "".join(token.value if token.type == "literal" else " " for token in tokens))
    colon = ">=" if "min-" in written else "<=" if "max-" in written else "="
    return len(signs) == len(sizes) - 1 and all(
        left is not None and right is not None and _COMPARISONS[sign.replace(":", colon)](left, right)
        for left, sign, right in zip(sizes, signs, sizes[1:], strict=False)
    )
