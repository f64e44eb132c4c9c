"""Whether a person can see an element's text.

Some properties remove an element with all that is in it. Others are inherited, and a child can undo them: layouts
set `font-size:0` on a row and a real size on its cells. Where a value is not understood, the text stays.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from gateway.content.html.stylesheet import Declarations

_LENGTH = re.compile(r"([-+]?(?:\d{1,12}\.?\d{0,12}|\.\d{1,12}))([a-z%]*)")
_PIXELS = {"": 1, "px": 1, "pt": 4 / 3, "em": 16, "rem": 16, "ex": 8, "%": 6, "in": 96, "cm": 38, "mm": 3.8}
_RGB = re.compile(r"rgba?\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})(?:[\s,/]+([\d.]+%?))?\s*\)")
_HEX = re.compile(r"#?([0-9a-f]{3}|[0-9a-f]{6})")
_NAMED = {"white": "#ffffff", "black": "#000000"}
_COLLAPSED = re.compile(r"scale[xy]?\(\s*0(?:\.0*)?\s*[,)]|rect\((?:[\s,]*[01](?:px)?){4}\s*\)|inset\((?:50|100)%\)")
_INHERITS = frozenset({"", "inherit", "unset", "currentcolor"})
_SMALLEST_LEGIBLE_PX = 2.1
_OFF_SCREEN_PX = -900


class Look(NamedTuple):
    """What an element hands down to its children."""

    removed: bool = False
    invisible: bool = False
    font_px: float = 16
    color: str = "#000000"
    background: str = "#ffffff"
    preformatted: bool = False

    @property
    def hides_text(self) -> bool:
        return (
            self.removed
            or self.invisible
            or self.font_px < _SMALLEST_LEGIBLE_PX
            or self.color in ("transparent", self.background)
        )


def look_of(tag: str, attributes: Mapping[str, str | None], declarations: Declarations, parent: Look) -> Look:
    if parent.removed:
        return parent
    style = _implied_style(tag, attributes)
    if not style and not declarations:
        return parent
    style.update((name, value) for name, (value, _) in declarations.items())
    visibility, color = style.get("visibility", ""), style.get("color", "")
    white_space = style.get("white-space", "")
    return Look(
        removed=_is_removed(style),
        invisible=visibility in ("hidden", "collapse") or (parent.invisible and visibility != "visible"),
        font_px=_font_px(style.get("font-size", ""), parent.font_px),
        color=parent.color if color in _INHERITS else _color(color),
        background=_background(style, parent.background),
        preformatted=white_space.startswith("pre") if white_space else parent.preformatted,
    )


def _implied_style(tag: str, attributes: Mapping[str, str | None]) -> dict[str, str]:
    """The style that tags and old attributes stand for."""
    style = {}
    if "hidden" in attributes or (tag == "dialog" and "open" not in attributes):
        style["display"] = "none"
    if background := attributes.get("bgcolor"):
        style["background-color"] = background.strip().lower()
    if attributes.get("background"):
        style["background-image"] = "url()"
    if tag == "pre":
        style["white-space"] = "pre"
    elif tag == "a" and "href" in attributes:
        style["color"] = "#0000ee"
    elif tag == "body":
        style["color"] = (attributes.get("text") or "").strip().lower()
    elif tag == "font":
        style["color"] = (attributes.get("color") or "").strip().lower()
        style["font-size"] = "medium" if attributes.get("size") else ""
    return style


def _is_removed(style: dict[str, str]) -> bool:
    if style.get("display") == "none" or _is_clear(style.get("opacity", "")):
        return True
    flat = {name for name in ("width", "height", "max-width", "max-height") if _at_most(style.get(name), 1)}
    if flat and (style.get("overflow") in ("hidden", "clip") or "max-height" in flat or {"width", "height"} <= flat):
        return True
    shifts = ["text-indent", "margin-left", "margin-top"]
    if style.get("position") in ("absolute", "fixed", "relative"):
        shifts += ["left", "top", "right"]
    return any(_at_most(style[name], _OFF_SCREEN_PX) for name in shifts if name in style) or any(
        _COLLAPSED.search(style[name]) for name in ("transform", "clip", "clip-path") if name in style
    )


def _at_most(length: str | None, pixels: float) -> bool:
    match = _LENGTH.fullmatch(length) if length else None
    return match is not None and float(match[1]) * _PIXELS.get(match[2], 10) <= pixels


def _is_clear(opacity: str) -> bool:
    match = _LENGTH.fullmatch(opacity)
    return match is not None and float(match[1]) <= (5 if match[2] == "%" else 0.05)


def _font_px(size: str, inherited: float) -> float:
    match = _LENGTH.fullmatch(size)
    if not match:
        return inherited if size in _INHERITS or size in ("smaller", "larger") else 16
    number, unit = float(match[1]), match[2]
    if unit in ("em", "%"):
        return inherited * number / (100 if unit == "%" else 1)
    return number * _PIXELS.get(unit, 10) if number >= 0 else inherited


def _color(value: str) -> str:
    if rgb := _RGB.fullmatch(value):
        if rgb[4] and _is_clear(rgb[4]):
            return "transparent"
        return "#" + "".join(f"{int(channel):02x}" for channel in rgb.groups()[:3])
    if digits := _HEX.fullmatch(value):
        return "#" + (digits[1] if len(digits[1]) == 6 else "".join(2 * digit for digit in digits[1]))
    return _NAMED.get(value, value)


def _background(style: dict[str, str], inherited: str) -> str:
    if style.get("background-image", "none") != "none":
        return "a picture"
    color = _color(style.get("background-color", ""))
    return inherited if color in _INHERITS or color in ("transparent", "none", "initial") else color
