"""One element's style: what its tag and old attributes stand for, then its declarations, with variables filled in."""

from collections import ChainMap
from collections.abc import Mapping

from gateway.content.html.declarations import UNCHECKED, WIDE_KEYWORDS, Declarations, expand
from gateway.content.html.values import legacy_color, substitute

Style = dict[str, str]
"""Longhand properties and their values. What is absent is inherited, or has its initial value."""
Variables = ChainMap[str, str | None]

INLINE_TAGS = frozenset(
    {"span", "a", "font", "b", "i", "u", "s", "em", "strong", "small", "big", "sup", "sub", "label", "code", "o:p"}
)
_CELLS = frozenset({"table", "tbody", "thead", "tfoot", "tr", "td", "th"})
_DRAWINGS = frozenset({"svg", "g", "text", "tspan"})
_DRAWING_ATTRIBUTES = ("display", "visibility", "opacity", "font-size", "fill", "fill-opacity")
_CONTROL = {"color": "black", "background-color": "#efefef", "font-size": "13px"}
_NEVER_DRAWN = (
    "datalist rp video audio meter progress defs metadata symbol clipPath mask pattern marker"
    " mphantom annotation annotation-xml"
)
_BY_TAG: dict[str, Style] = {
    **{tag: {"display": "none"} for tag in _NEVER_DRAWN.split()},
    **{tag: {"text-decoration-line": "line-through"} for tag in ("s", "strike", "del")},
    **{tag: {"white-space": "pre"} for tag in ("pre", "xmp", "plaintext", "listing")},
    **dict.fromkeys(("button", "select", "textarea", "input"), _CONTROL),
    "sup": {"vertical-align": "super", "font-size": "smaller"},
    "sub": {"vertical-align": "sub", "font-size": "smaller"},
    "small": {"font-size": "smaller"},
    "mark": {"color": "black", "background-color": "yellow"},
}
_FONT_SIZES = ("x-small", "small", "medium", "large", "x-large", "xx-large", "xxx-large")
_MAX_SCOPES = 50

STYLED_TAGS = frozenset(_BY_TAG) | {"dialog", "table", "a", "svg", "text"}
"""Tags that have a style without any of these attributes."""
STYLING_ATTRIBUTES = frozenset(
    {"style", "hidden", "popover", "open", "bgcolor", "background", "text", "link", "color", "size"}
    | set(_DRAWING_ATTRIBUTES)
)


def style_of(tag: str, attributes: Mapping[str, str | None], declarations: Declarations, variables: Variables) -> Style:
    style = _implied_style(tag, attributes)
    for name, (value, _, awaits_variables) in declarations.items():
        if awaits_variables:
            longhands = expand(awaits_variables, substitute(value, variables.get) or "unset")
            if UNCHECKED in longhands:
                style[UNCHECKED] = name
            value = longhands.get(name, "unset")
        if value not in WIDE_KEYWORDS or (value == "initial" and name in ("color", "font-size", "visibility")):
            style[name] = value
        elif not value.startswith("revert"):
            style.pop(name, None)
    return style


def variables_of(declarations: Declarations, inherited: Variables) -> Variables:
    """The variables in an element's scope. One that is missing or refers to itself is None."""
    written = {name: declared.value for name, declared in declarations.items() if name.startswith("--")}
    if not written:
        return inherited
    own: dict[str, str | None] = {}

    def value_of(name: str) -> str | None:
        if name not in written:
            return inherited.get(name)
        if name not in own:
            own[name] = None
            own[name] = substitute(written[name], value_of)
        return own[name]

    for name in written:
        value_of(name)
    return (inherited if len(inherited.maps) < _MAX_SCOPES else ChainMap(dict(inherited))).new_child(own)


def _implied_style(tag: str, attributes: Mapping[str, str | None]) -> Style:
    style = dict(_BY_TAG.get(tag, ()))
    if "hidden" in attributes or "popover" in attributes or (tag == "dialog" and "open" not in attributes):
        style["display"] = "none"
    if tag in _CELLS or tag in ("body", "marquee"):
        if ground := legacy_color(attributes.get("bgcolor") or ""):
            style["background-color"] = ground
        if (attributes.get("background") or "").strip():
            style["background-image"] = "url(picture)"
    if tag in ("font", "body") and (ink := legacy_color(attributes.get("color" if tag == "font" else "text") or "")):
        style["color"] = ink
    if tag == "font" and (size := (attributes.get("size") or "").strip()[:2]).lstrip("+-").isdecimal():
        style["font-size"] = _FONT_SIZES[max(1, min(int(size) + 3 * (size[0] in "+-"), 7)) - 1]
    if tag in _DRAWINGS:
        for name in _DRAWING_ATTRIBUTES:
            style |= expand(name, (attributes.get(name) or "?").strip())
        style |= {UNCHECKED: tag} if tag == "text" else {}  # a drawing places its text by itself
    return style
