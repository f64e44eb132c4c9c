"""Whether a person can see an element's text, and whether it is struck out, raised or lowered.

Some properties remove an element with all that is in it. Others are inherited, and a child can undo them: layouts
set `font-size:0` on a row and a real size on its cells. Where a value is not understood, the text stays.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter

from gateway.content.html import geometry
from gateway.content.html.declarations import FONT_SIZES, UNCHECKED, Declarations
from gateway.content.html.lines import PLAIN, Marks
from gateway.content.html.style import INLINE_TAGS, Style, Variables, style_of, variables_of
from gateway.content.html.values import (
    BLACK,
    WHITE,
    Color,
    color,
    colors_in,
    components,
    legacy_color,
    length,
    number,
    significant,
)

Grounds = tuple[Color | None, ...]
"""The colours that may lie behind some text. None is a picture, which is not fetched and may be of any."""

_SMALLEST_LEGIBLE_PX = 3.5
_FAINTEST_LEGIBLE = 0.07  # #eee on white is just under it
_MAX_COLORS = 8
_EFFECTS = frozenset({"opacity", "mask-image", "filter"})
_LINK_BLUE = Color(0, 0, 0.93)


@dataclass(slots=True, eq=False)
class Look:
    """What an element hands down to its children."""

    removed: bool = False
    invisible: bool = False
    font_px: float = 16
    letter_spacing: float = 0
    place: geometry.Place = field(default_factory=geometry.Place)
    color: Color = BLACK
    fill: str = "currentcolor"
    outlines: tuple[Color, ...] = ()
    """The colours of the letters' shadows and strokes, and of a background that shows through them."""
    opacity: float = 1
    filters: tuple[tuple[float, float], ...] = ()
    """Each is a factor for every channel of a colour, and what is then added."""
    grounds: Grounds = (WHITE,)
    preformatted: bool = False
    marks: Marks = PLAIN
    variables: Variables = field(default_factory=ChainMap)
    page_color: Color = BLACK
    link_color: Color = _LINK_BLUE
    legible: bool = True
    """On `grounds`."""
    plain_ground: Color = WHITE
    """What lies behind the text if only background colours count."""
    has_unchecked_style: bool = False
    is_sure: bool = True
    """The text is legible by its own colour on `plain_ground`, and no style that is not worked out could hide it."""
    in_drawing: bool = False
    display: str = ""
    """The element's own, where a style sets it."""

    @property
    def shows_pictures(self) -> bool:
        return not (self.removed or self.invisible or self.place.is_off_screen) and (
            min(self.opacity, self.place.scale) >= _FAINTEST_LEGIBLE
        )

    def is_legible_on(self, grounds: Grounds) -> bool:
        if self.removed or self.invisible or self.place.is_off_screen:
            return False
        if self.font_px * self.place.scale < _SMALLEST_LEGIBLE_PX or self.letter_spacing < -0.4 * self.font_px:
            return False
        return any(self.stands_out(ink, ground) for ink in (self.ink, *self.outlines) for ground in grounds)

    @property
    def ink(self) -> Color:
        return self.color if self.fill == "currentcolor" else color(self.fill, self.color) or self.color

    def stands_out(self, ink: Color, ground: Color | None) -> bool:
        return self.opacity * ink.alpha * (self.filtered(ink).distance(ground) if ground else 1) >= _FAINTEST_LEGIBLE

    def filtered(self, painted: Color) -> Color:
        for factor, addend in self.filters:
            red, green, blue = (max(0, min(channel * factor + addend, 1)) for channel in painted[:3])
            painted = Color(red, green, blue, painted.alpha)
        return painted


_REMOVED = Look(removed=True, legible=False)
_FIELDS = attrgetter(*(own.name for own in fields(Look)))  # copies five times as fast as `replace`


def look_of(
    tag: str, attributes: Mapping[str, str | None], declarations: Declarations, parent: Look, *, quirks: bool
) -> Look:
    variables = variables_of(declarations, parent.variables)
    style = style_of(tag, attributes, declarations, variables)
    if style.get("display") in ("none", "table-column", "table-column-group"):
        return _REMOVED
    if style.get("content-visibility") == "hidden":
        return _REMOVED
    look = Look(*_FIELDS(parent))
    look.variables, look.display = variables, style.get("display", "")
    look.has_unchecked_style |= UNCHECKED in style
    look.in_drawing |= tag == "svg"
    if tag == "a" and "href" in attributes and "color" not in declarations:
        look.color = parent.link_color
    elif tag == "table" and quirks:  # without a modern doctype, a table inherits none of these
        look.color, look.font_px, look.preformatted = parent.page_color, 16, False
    _set_text(look, tag, style)
    if not geometry.CLIPPING.isdisjoint(style) and geometry.is_clipped_away(tag, style, look.font_px):
        return _REMOVED
    if not geometry.MOVING.isdisjoint(style):
        look.place = geometry.place_of(style, look.font_px, parent.place)
    if not _EFFECTS.isdisjoint(style):
        _set_effects(look, style)
    _set_colors(look, style)
    if tag == "body":
        look.page_color = look.color
        look.link_color = color(legacy_color(attributes.get("link") or "")) or _LINK_BLUE
    elif tag == "svg":
        look.place = look.place._replace(overlaid=True)
    look.legible = look.is_legible_on(look.grounds)
    look.is_sure = not look.has_unchecked_style and look.stands_out(look.ink, look.plain_ground)
    return look


def _set_text(look: Look, tag: str, style: Style) -> None:
    outer_px = look.font_px
    if size := style.get("font-size"):
        relative = {"smaller": outer_px / 1.2, "larger": outer_px * 1.2}
        look.font_px = FONT_SIZES.get(size) or relative.get(size) or max(length(size, outer_px, outer_px) or 0, 0)
    if "letter-spacing" in style:
        look.letter_spacing = length(style["letter-spacing"], look.font_px, look.font_px) or 0
    if "visibility" in style:
        look.invisible = style["visibility"] in ("hidden", "collapse")
    if "white-space" in style:
        look.preformatted = style["white-space"].startswith(("pre", "break"))
    if "line-through" in style.get("text-decoration-line", ""):
        look.marks = look.marks._replace(struck=True)
    if tag in INLINE_TAGS and (shift := _shift(tag, style, is_smaller=look.font_px < outer_px)):
        look.marks = look.marks._replace(shift=shift)


def _shift(tag: str, style: Style, is_smaller: bool) -> int:
    """1 for raised text and -1 for lowered. Shops set their cents small and at the top, without `<sup>`."""
    align = style.get("vertical-align", "")
    if tag in ("sup", "sub") or align in ("super", "sub"):
        return -1 if "sub" in (tag, align) else 1
    if not is_smaller or style.get("display", "inline") != "inline":
        return 0
    up = 3 if align in ("top", "text-top") else length(align, 16, 16) or 0
    if style.get("position") == "relative":
        up += (length(style.get("bottom", "0"), 16, 16) or 0) - (length(style.get("top", "0"), 16, 16) or 0)
    return (up >= 3) - (up <= -3)


def _set_effects(look: Look, style: Style) -> None:
    """Apply the style's opacity, filters and masks to `look`."""
    if "opacity" in style:
        look.opacity *= _share(length(style["opacity"], 16, 1))
    if "mask-image" in style and (mask := _painted(style["mask-image"], look.color)):
        look.opacity *= max(shade.alpha if shade else 1 for shade in mask)
    inherited, look.filters = look.filters, ()
    for call in components(style["filter"]) if "filter" in style else ():
        if call.type != "function":
            continue
        amount = next((number(token, look.font_px, 1) for token in significant(call.arguments)), 1)
        if amount is None:
            continue
        linear = {"brightness": (amount, 0), "contrast": (amount, (1 - amount) / 2)}
        linear["invert"] = (1 - 2 * _share(amount), _share(amount))
        if call.lower_name in linear:
            look.filters = (*look.filters, linear[call.lower_name])[:_MAX_COLORS]
        elif call.lower_name == "opacity":
            look.opacity *= _share(amount)
        elif call.lower_name == "blur" and amount > look.font_px / 4:
            look.opacity = 0
    look.filters = (look.filters + inherited)[:_MAX_COLORS]


def _set_colors(look: Look, style: Style) -> None:
    if "color" in style:
        look.color = color(style["color"], look.color) or BLACK
    look.fill = style.get("-webkit-text-fill-color", look.fill)
    if look.in_drawing:  # elsewhere `fill` does nothing, and is only handed down to icons
        look.fill = style.get("fill", look.fill).replace("none", "transparent")
        look.opacity *= _share(length(style.get("fill-opacity", "1"), 16, 1))
    if "text-shadow" in style or "-webkit-text-stroke" in style:
        tokens = components(f"{style.get('text-shadow', '')} {style.get('-webkit-text-stroke', '')}")
        look.outlines = tuple(colors_in(tokens[: 5 * _MAX_COLORS], look.color))
    layers: list[Grounds] = []
    if "background-color" in style and (shade := color(style["background-color"], look.color)):
        layers.append((shade,))
        if style.get("background-clip") != "text" and geometry.has_area(style, look.font_px):
            look.plain_ground = look.filtered(shade).over(look.plain_ground)
    if "background-image" in style:
        layers.append(_painted(style["background-image"], look.color))
    if "inset" in style.get("box-shadow", ""):
        layers.append((Color(0, 0, 0, 0), *colors_in(components(style["box-shadow"]), look.color)[:1]))
    for layer in filter(None, layers):
        if style.get("background-clip") == "text":
            look.outlines = tuple(shade or _LINK_BLUE for shade in layer)  # a picture may be of any colour
        elif geometry.has_area(style, look.font_px):
            blends = (_blend(shade and look.filtered(shade), under) for shade in layer for under in look.grounds)
            look.grounds = tuple(dict.fromkeys(blends))[:_MAX_COLORS]


def _painted(images: str, current: Color) -> Grounds:
    """The colours of gradients, and None for each picture."""
    found: list[Color | None] = []
    for token in components(images):
        if token.type == "function" and token.lower_name.endswith("gradient"):
            found += colors_in(token.arguments, current)
        elif token.type in ("url", "function") and token.serialize() not in ("url()", 'url("")'):
            found.append(None)
    return tuple(dict.fromkeys(found))[:_MAX_COLORS]


def _blend(shade: Color | None, under: Color | None) -> Color | None:
    if shade is None or shade.alpha == 1:
        return shade
    return under and shade.over(under)


def _share(amount: float | None) -> float:
    return 1 if amount is None else max(0, min(amount, 1))
