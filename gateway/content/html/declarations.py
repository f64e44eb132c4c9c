"""Reads CSS declarations, keeping those that can hide text or change its meaning.

Shorthands are expanded, and a value that a browser would reject is dropped, so that it overrides nothing.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

import tinycss2

from gateway.content.html.values import Token, color, color_of, components, length, number, tokenize

T = TypeVar("T")


class Declared(NamedTuple):
    value: str
    important: bool = False
    awaits_variables: str = ""
    """The property as it was written, if the value holds `var()` and so cannot be expanded yet."""


Declarations = dict[str, Declared]
"""By longhand property, or by the name of a variable."""

WIDE_KEYWORDS = frozenset({"inherit", "initial", "unset", "revert", "revert-layer"})
FONT_SIZES = {"xx-small": 9, "x-small": 10, "small": 13, "medium": 16, "large": 18, "x-large": 24, "xx-large": 32}
FONT_SIZES |= {"xxx-large": 48, "initial": 16}

_DISPLAY = re.compile(
    r"none|contents|(?:(?:-webkit-)?(?:inline-)?(?:flex|box)|(?:inline-)?(?:block|grid|table)|inline|list-item|ruby"
    r"|flow(?:-root)?|table-(?:row|cell|caption|column|(?:row|header|footer|column)-group)| )+"
)
_SIDES = ("top", "right", "bottom", "left")


def _one_of(words: str) -> Callable[[str], bool]:
    return frozenset(words.split()).__contains__


def _is_size(value: str) -> bool:
    return value in ("auto", "none", "normal") or value.endswith("-content") or length(value) is not None


def _is_extent(value: str) -> bool:
    return _is_size(value) and (length(value) or 0) >= 0


def _is_font_size(value: str) -> bool:
    size = length(value)
    return value in FONT_SIZES or value in ("smaller", "larger") or (size is not None and (size >= 0 or "(" in value))


def _is_call(value: str) -> bool:
    return value in ("none", "auto") or "(" in value


_VALID: dict[str, Callable[[str], object]] = {
    "display": _DISPLAY.fullmatch,
    "visibility": _one_of("visible hidden collapse"),
    "content-visibility": _one_of("visible hidden auto"),
    "backface-visibility": _one_of("visible hidden"),
    "position": _one_of("static relative absolute fixed sticky"),
    "float": _one_of("left right none"),
    "font-size": _is_font_size,
    "fill": lambda value: value == "none" or color(value),
    **dict.fromkeys(("opacity", "fill-opacity"), lambda value: length(value) is not None),
    **dict.fromkeys(("overflow-x", "overflow-y"), _one_of("visible hidden clip scroll auto")),
    **dict.fromkeys(("color", "background-color", "-webkit-text-fill-color"), color),
    **dict.fromkeys(("width", "height", "max-width", "max-height", "min-width", "min-height"), _is_extent),
    **dict.fromkeys(("line-height", "zoom"), _is_extent),
    **dict.fromkeys((*_SIDES, "margin-left", "margin-top", "text-indent", "letter-spacing"), _is_size),
    **dict.fromkeys(("background-image", "mask-image", "transform", "filter", "clip", "clip-path"), _is_call),
    **dict.fromkeys(("padding", "padding-top", "padding-bottom", "scale", "translate", "rotate"), bool),
    **dict.fromkeys(("white-space", "vertical-align", "text-decoration-line", "background-clip", "contain"), bool),
    **dict.fromkeys(("text-shadow", "box-shadow", "-webkit-text-stroke", "grid-area"), bool),
}
_ALIASES = {f"-webkit-{name}": name for name in ("transform", "filter", "opacity", "clip-path", "background-clip")}
_ALIASES |= {"text-decoration": "text-decoration-line"}
_ALIASES |= dict.fromkeys(("mask", "-webkit-mask", "-webkit-mask-image"), "mask-image")
_ALIASES |= {"margin-inline-start": "margin-left", "margin-block-start": "margin-top"}
_ALIASES |= {"inset-inline-start": "left", "inset-block-start": "top"}
_ALIASES |= {"block-size": "height", "inline-size": "width"}
_ALIASES |= {"max-block-size": "max-height", "max-inline-size": "max-width"}
_SHORTHANDS = {
    "background": ("background-color", "background-image"),
    "font": ("font-size", "line-height"),
    "overflow": ("overflow-x", "overflow-y"),
    "margin": ("margin-top", "margin-left"),
    "inset": _SIDES,
    "all": tuple(_VALID),
}
UNCHECKED = "unchecked"
"""Stands among the longhands for a declaration that may hide text, and whose effect is not worked out here."""
_UNCHECKED_VALUES = re.compile(
    r"(?<![\w-])(?:round|mod|rem|a?sin|a?cos|a?tan2?|pow|sqrt|exp|log|hypot|sign|env|attr|if|path|shape|xywh"
    r"|skew[xy]?|matrix3d|rotate3d)\(|(?<!rgb)(?<!rgba)\(\s*+from\b|\dcq[a-z]"
)
_UNCHECKED_PROPERTIES = {
    **dict.fromkeys(("animation", "animation-name", "font-size-adjust", "offset-path"), r"(?!none)"),
    **dict.fromkeys(("grid-template-rows", "grid-template-columns", "grid-auto-rows"), r"0[a-z]*$"),
    **dict.fromkeys(("padding-left", "margin-right"), r"-?\d{4}"),
    "z-index": "-",
    "contain": ".*(?:strict|size)",
}
_WANTED = frozenset(_VALID) | frozenset(_UNCHECKED_PROPERTIES) | frozenset(_ALIASES) | frozenset(_SHORTHANDS)
# A style in which every semicolon ends a declaration, and every name is as it is written.
_PLAIN_STYLE = re.compile(r"""(?:[^\\"'(){}\[\]/@]++|/(?!\*)|'[^\\';\n]*+'|"[^\\";\n]*+"|\([^\\"'(){}\[\];*]*+\))*+""")


def parse_style(style: str) -> Declarations:
    """Parse a `style` attribute. Mail repeats a few declarations in many of them, so each is tokenised only once."""
    if not _PLAIN_STYLE.fullmatch(style):
        return from_nodes(tinycss2.parse_blocks_contents(tokenize(style)))
    found: Declarations = {}
    for piece in style.split(";"):
        name, _, value = piece.partition(":")
        name = name.strip(" \t\r\n\f")
        if name.lower() in _WANTED or name.startswith("--"):
            _add(found, _parse_one(f"{name}:{value.strip(' ')}"))
    return found


def from_nodes(nodes: Iterable[Token]) -> Declarations:
    """The declarations among what tinycss2 found in a block."""
    found: Declarations = {}
    for node in nodes:
        if node.type == "declaration" and (node.lower_name in _WANTED or node.name.startswith("--")):
            try:
                _add(found, _declare(node))
            except RecursionError:  # far deeper than a browser reads
                continue
    return found


def override(earlier: Declarations, later: Declarations) -> Declarations:
    found = dict(earlier)
    _add(found, later)
    return found


@lru_cache(maxsize=2048)
def expand(name: str, value: str) -> dict[str, str]:
    """The longhands that a declaration sets, in lower case. Empty if the value is invalid."""
    name, value = _ALIASES.get(name, name), value.lower()
    if name in _UNCHECKED_PROPERTIES and re.match(_UNCHECKED_PROPERTIES[name], value) and value not in WIDE_KEYWORDS:
        return {UNCHECKED: name}
    if name not in _VALID and name not in _SHORTHANDS:
        return {}
    if "url(" not in value and _UNCHECKED_VALUES.search(value):
        return {UNCHECKED: name}
    if value in WIDE_KEYWORDS:
        return dict.fromkeys(_SHORTHANDS.get(name, (name,)), value)
    if name in _SHORTHANDS:
        found = dict(zip(_SHORTHANDS[name], _split_shorthand(name, components(value)), strict=False))
    elif name.endswith("color") and re.fullmatch("[0-9a-f]{6}", value):  # old mail leaves the # out
        found = {name: f"#{value}"}
    else:
        found = {name: value}
    return found if all(_VALID[longhand](part) for longhand, part in found.items()) else {}


@lru_cache(maxsize=2048)
def _parse_one(declaration: str) -> Declarations:
    return from_nodes([tinycss2.parse_one_declaration(tokenize(declaration))])


def _declare(node: Token) -> Declarations:
    value = tinycss2.serialize(node.value).strip()
    if node.name.startswith("--"):
        return {node.name: Declared(value, node.important)}
    name = _ALIASES.get(node.lower_name, node.lower_name)
    if "var(" in value.lower():
        return dict.fromkeys(_SHORTHANDS.get(name, (name,)), Declared(value, node.important, name))
    return {longhand: Declared(part, node.important) for longhand, part in expand(name, value).items()}


def _add(found: Declarations, later: Declarations) -> None:
    for name, declared in later.items():
        if declared.important or name not in found or not found[name].important:
            found[name] = declared


def _split_shorthand(name: str, tokens: Sequence[Token]) -> Sequence[str]:
    """A value for each of the shorthand's longhands, or none."""
    words = [token.serialize() for token in tokens]
    if not words or name == "all":
        return ()
    if name == "background":
        return _background(tokens, words)
    if name == "font":
        return _font(tokens, words)
    if name == "overflow":
        return words[0], words[-1]
    top, right, bottom, left = four_sides(words)
    return (top, left) if name == "margin" else (top, right, bottom, left)


def four_sides(words: Sequence[T]) -> Sequence[T]:
    """One to four values as top, right, bottom and left."""
    return [words[index] for index in ((0, 0, 0, 0), (0, 1, 0, 1), (0, 1, 2, 1), (0, 1, 2, 3))[min(len(words), 4) - 1]]


def _background(tokens: Sequence[Token], words: list[str]) -> Sequence[str]:
    if len(words) == 1 and re.fullmatch("[0-9a-f]{6}", "".join(words)):
        return f"#{words[0]}", "none"
    pairs = list(zip(tokens, words, strict=True))
    colors = [word for token, word in pairs if color_of(token)]
    images = [word for _, word in pairs if re.match(r"[\w-]*(?:url|gradient|image-set)\(", word)]
    return colors[-1] if colors else "transparent", " ".join(images) or "none"


def _font(tokens: Sequence[Token], words: list[str]) -> Sequence[str]:
    """The size and line height in a `font` shorthand.

    The size comes after any style and weight, and before the family, which cannot be left out.
    """
    for index, token in enumerate(tokens[:-1]):
        is_weight = token.type == "number" and token.value >= 100
        if not is_weight and (words[index] in FONT_SIZES or number(token) is not None):
            return words[index], words[index + 2] if words[index + 1] == "/" and words[index + 2 :] else "normal"
    return ()
