"""Whether an element's box is gone from the screen: squeezed flat, clipped away, scaled to nothing or moved off it.

The page is not laid out, so only what one style says of one box counts.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gateway.content.html.declarations import four_sides
from gateway.content.html.style import INLINE_TAGS, Style
from gateway.content.html.values import SCREEN_HEIGHT, SCREEN_WIDTH, components, length, number

# A style needs one of these for `is_clipped_away` or `place_of` to find anything.
CLIPPING = frozenset({"height", "max-height", "overflow-x", "overflow-y", "contain", "clip", "clip-path"})
MOVING = frozenset(
    {"position", "margin-left", "margin-top", "text-indent", "transform", "translate", "scale", "rotate", "zoom"}
    | {"max-height", "grid-area"}
)

_SLIVER = 3  # pixels: no letter can be read through less
_LINE = 20  # pixels
_OFF_LEFT_OR_TOP = -900
_OFF_CORNER_LEFT, _OFF_CORNER_TOP = -300, -100  # for a box that is placed from the page's corner
_OFF_RIGHT, _OFF_BOTTOM = 3000, 9000  # one could scroll there, but nobody does


class Place(NamedTuple):
    """What the boxes around some text do to it, summed up."""

    x: float = 0
    y: float = 0
    indent: float = 0
    scale: float = 1
    positioned: bool = False
    overlaid: bool = False
    """It may lie on other boxes than its ancestors'."""

    @property
    def is_off_screen(self) -> bool:
        return not (_OFF_LEFT_OR_TOP < self.x + self.indent < _OFF_RIGHT and _OFF_LEFT_OR_TOP < self.y < _OFF_BOTTOM)


def place_of(style: Style, em: float, outer: Place) -> Place:
    def pixels(name: str, whole: float = SCREEN_WIDTH) -> float:
        return (length(style[name], em, whole) or 0) if name in style else 0

    x, y, indent, scale, positioned, overlaid = outer
    position = style.get("position", "static")
    right, down = pixels("margin-left"), pixels("margin-top")
    if style.get("float", "none") != "none" and right >= -SCREEN_WIDTH:  # columns are pulled into place so
        right = 0
    if position in ("absolute", "fixed", "relative"):
        right += pixels("left") or -pixels("right") * (position == "relative" or abs(pixels("right")) > SCREEN_WIDTH)
        down += pixels("top", SCREEN_HEIGHT) or -pixels("bottom", _LINE)
    moved_right, moved_down, own_scale = _transform(style, em)
    right, down = right + moved_right, down + moved_down
    if position == "fixed" or (position == "absolute" and not positioned):
        is_fixed_outside = position == "fixed" and (right >= SCREEN_WIDTH or down >= SCREEN_HEIGHT)
        if is_fixed_outside or ("left" in style and right <= _OFF_CORNER_LEFT) or pixels("top") <= _OFF_CORNER_TOP:
            right = 10 * _OFF_LEFT_OR_TOP
    return Place(
        x + right,
        y + down,
        pixels("text-indent") if "text-indent" in style else indent,
        scale * own_scale,
        positioned or position != "static",
        overlaid
        or position in ("absolute", "fixed")
        or down < -_LINE
        or "grid-area" in style
        or _is_capped_at_zero(style, em),
    )


def _is_capped_at_zero(style: Style, em: float) -> bool:
    return length(style.get("max-height", "none"), em) == 0


def is_clipped_away(tag: str, style: Style, em: float) -> bool:
    clips = style.get("overflow-x", "visible") != "visible" or style.get("overflow-y", "visible") != "visible"
    clips = clips or style.get("contain") in ("paint", "strict", "content")
    if _is_flat(tag, style, em, clips):
        return True
    if clips and (indent := length(style.get("text-indent", "0"), em)) and indent >= (_extent(style, "width", em) or 0):
        return "width" in style or indent >= SCREEN_WIDTH
    if clips and "height" not in style and length(style.get("line-height", "normal"), em, em) == 0:
        return "font-size" not in style or em > 0  # layouts zero both, and set them again inside
    shapes = (shape for name in ("clip", "clip-path") if name in style for shape in _calls(style[name], em, 100))
    return any(_is_empty_shape(*shape) for shape in shapes)


def has_area(style: Style, em: float) -> bool:
    """Whether the box's background can show behind its text."""
    return style.get("display") != "contents" and _extent(style, "height", em) != 0


def _is_flat(tag: str, style: Style, em: float, clips: bool) -> bool:
    width, height = _extent(style, "width", em), _extent(style, "height", em)
    narrow, low = width is not None and width <= _SLIVER, height is not None and height <= _SLIVER
    if style.get("display", "table" if tag in ("table", "tr", "td", "th") else "").startswith("table"):
        return clips and low and _is_capped_at_zero(style, em)  # a cell grows to hold its text
    if clips:
        return narrow or low
    # Without a height alone, the text spills over what follows: that is how mail lays one thing on another.
    return narrow and low and style.get("display", "inline" if tag in INLINE_TAGS else "") != "inline"


def _extent(style: Style, side: str, em: float) -> float | None:
    """The box's width or height with its padding, if the style limits it."""
    limits = [size for name in (side, f"max-{side}") if name in style and (size := length(style[name], em)) is not None]
    if not limits:
        return None
    size = max(min(limits), length(style.get(f"min-{side}", "0"), em) or 0)
    if size > _SLIVER:
        return size
    # Text starts after the padding at the top and left, so only that at the far side can show any.
    padding = four_sides([token.serialize() for token in components(style.get("padding", "0"))] or ["0"])
    if side == "width":
        return size + (length(padding[1], em) or 0)
    top = style.get("padding-top", padding[0])  # a share of the width makes a frame for what is placed in it
    return size + (length(style.get("padding-bottom", padding[2]), em) or 0) + ("%" in top) * (length(top, em) or 0)


def _is_empty_shape(name: str, sizes: Sequence[float]) -> bool:
    """Whether a `clip` or `clip-path` shape leaves nothing to see. Percentages are of 100 here."""
    if name == "rect" and len(sizes) == 4:
        return min(sizes[2] - sizes[0], sizes[1] - sizes[3]) <= _SLIVER
    if name == "inset%" and sizes:
        top, right, bottom, left = four_sides(sizes)
        return max(top + bottom, left + right) >= 98
    if name == "inset":
        return max(sizes, default=0) >= SCREEN_WIDTH
    if name.startswith("polygon"):
        return len(set(sizes[::2])) < 2 or len(set(sizes[1::2])) < 2
    return name.startswith(("circle", "ellipse")) and bool(sizes) and sizes[0] <= 1


def _transform(style: Style, em: float) -> tuple[float, float, float]:
    """How far right and down the box is moved, and by how much its smaller side is scaled."""
    right, down = 0.0, 0.0
    across = along = (length(style["zoom"], em, 1) or 1) if "zoom" in style else 1
    written = [f"{name}({style[name]})" for name in ("translate", "scale") if name in style]
    if "rotate" in style and style["rotate"][0] in "xy":
        written.append(f"rotate{style['rotate'][0]}({style['rotate'][1:]})")
    if "transform" in style:
        written.append(style["transform"])
    for call, sizes in _calls(" ".join(written), em, 1) if written else ():
        name = call.removesuffix("%").removesuffix("3d")
        if not sizes:
            continue
        if name.startswith("translate") and name != "translatez":
            x, y, *_ = (0, *sizes) if name == "translatey" else (*sizes, 0)
            if call.endswith("%"):  # of the box, taken to be one line as wide as the screen
                x, y = x * SCREEN_WIDTH if abs(x) <= 100 else x, y * _LINE
            right, down = right + x, down + y
        elif name in ("scale", "scalex", "scaley"):
            across *= 1 if name == "scaley" else abs(sizes[0])
            along *= 1 if name == "scalex" else abs(sizes[:2][-1])
        elif name in ("rotatex", "rotatey"):
            facing = math.cos(sizes[0])
            along *= max(facing, 0) if style.get("backface-visibility") == "hidden" else abs(facing)
        elif name == "matrix" and len(sizes) == 6:
            a, b, c, d, x, y = sizes
            along *= abs(a * d - b * c) / (max(math.hypot(a, b), math.hypot(c, d)) or 1)
            right, down = right + x, down + y
    return right, down, min(across, along)


def _calls(value: str, em: float, whole: float) -> Iterator[tuple[str, list[float]]]:
    """Each function in a value with its numbers. The name gains a `%` if any of them is a percentage."""
    for token in components(value):
        if token.type == "function":
            sizes = [size for part in token.arguments if (size := number(part, em, whole)) is not None]
            has_share = any(part.type == "percentage" for part in token.arguments)
            yield token.lower_name + "%" * has_share, sizes
