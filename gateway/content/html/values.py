"""CSS values as numbers: lengths with `calc()`, colours, and variables. Tokenising is tinycss2's.

A value that a browser would reject gives None.
"""

import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import tinycss2
from tinycss2 import color4

Token = Any
"""A component value of tinycss2, which has no type annotations."""

SCREEN_WIDTH, SCREEN_HEIGHT = 1000, 800  # the reader is taken to be at a desk

_PIXELS = {"px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945, "rem": 16, "rlh": 19}
_PIXELS |= {
    variant + unit: side / 100
    for unit, side in {"vw": SCREEN_WIDTH, "vmax": SCREEN_WIDTH, "vh": SCREEN_HEIGHT, "vmin": SCREEN_HEIGHT}.items()
    for variant in ("", "s", "l", "d")
}
_EMS = {"em": 1, "ex": 0.5, "ch": 0.5, "cap": 0.7, "ic": 1, "lh": 1.2}
_RADIANS = {"deg": math.pi / 180, "grad": math.pi / 200, "rad": 1, "turn": math.tau}
_CONSTANTS = {"pi": math.pi, "e": math.e, "infinity": 1e30, "-infinity": -1e30}
_MATH: dict[str, Callable[..., float]] = {
    "calc": float,
    "-webkit-calc": float,
    "abs": abs,
    "min": lambda *numbers: min(numbers),
    "max": lambda *numbers: max(numbers),
    "clamp": lambda least, number, most: max(least, min(number, most)),
}
_OPERATORS = {"*": operator.mul, "/": operator.truediv}
_SYSTEM_COLORS = dict.fromkeys(("canvas", "window", "field", "buttonhighlight", "highlighttext", "menu"), "white")
_SYSTEM_COLORS |= dict.fromkeys(("buttonface", "threedface"), "#efefef")
_SYSTEM_COLORS |= dict.fromkeys(("canvastext", "windowtext", "fieldtext", "buttontext", "menutext"), "black")
_XYZ_TO_RGB = ((3.1339, -1.6169, -0.4906), (-0.9788, 1.9161, 0.0335), (0.0719, -0.2290, 1.4052))
_ENDLESS_NUMBER = re.compile(r"(?<!\d)\d{300,}")
_LONGEST_SUBSTITUTION = 4000


class Color(NamedTuple):
    """sRGB, each from 0 to 1."""

    red: float
    green: float
    blue: float
    alpha: float = 1

    def over(self, ground: "Color") -> "Color":
        return Color(
            *(own * self.alpha + under * (1 - self.alpha) for own, under in zip(self[:3], ground, strict=False))
        )

    def distance(self, other: "Color") -> float:
        """How different two colours look: 0 for the same, 1 for black and white."""
        red, green, blue = self.red - other.red, self.green - other.green, self.blue - other.blue
        return math.sqrt(0.3 * red * red + 0.59 * green * green + 0.11 * blue * blue)


BLACK, WHITE = Color(0, 0, 0), Color(1, 1, 1)


def tokenize(css: str) -> list[Token]:
    if len(css) > 300:  # tinycss2 raises on a number with more digits than int() takes
        css = _ENDLESS_NUMBER.sub(lambda digits: digits[0].lstrip("0")[:30] or "0", css)
    return list(tinycss2.parse_component_value_list(css, skip_comments=True))


def significant(tokens: Iterable[Token]) -> list[Token]:
    return [token for token in tokens if token.type != "whitespace"]


@lru_cache(maxsize=2048)
def components(value: str) -> Sequence[Token]:
    """A value's tokens, without white space."""
    return significant(tokenize(value))


def split_at_commas(tokens: Iterable[Token]) -> list[list[Token]]:
    groups: list[list[Token]] = [[]]
    for token in tokens:
        if token.type == "literal" and token.value == ",":
            groups.append([])
        else:
            groups[-1].append(token)
    return groups


@lru_cache(maxsize=2048)
def length(value: str, em: float = 16, whole: float = SCREEN_WIDTH) -> float | None:
    """A length in pixels, or a bare number. `whole` is what 100% stands for."""
    tokens = components(value)
    return number(tokens[0], em, whole) if len(tokens) == 1 else None


def number(token: Token, em: float = 16, whole: float = SCREEN_WIDTH) -> float | None:
    """`length` for one token. An angle is in radians."""
    try:
        found = _evaluate(token, em, whole)
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        return None
    return 0 if math.isnan(found) else max(-1e30, min(found, 1e30))


def _evaluate(token: Token, em: float, whole: float) -> float:
    match token.type:
        case "number":
            return float(token.value)
        case "percentage":
            return float(token.value) * whole / 100
        case "dimension":
            unit = token.lower_unit
            return float(token.value) * (_EMS[unit] * em if unit in _EMS else _PIXELS.get(unit) or _RADIANS[unit])
        case "function":
            return _MATH[token.lower_name](*(_sum(terms, em, whole) for terms in split_at_commas(token.arguments)))
    raise ValueError


def _sum(tokens: list[Token], em: float, whole: float) -> float:
    def operand(token: Token) -> float:
        if token.type == "() block":
            return _sum(token.content, em, whole)
        return _CONSTANTS[token.lower_value] if token.type == "ident" else _evaluate(token, em, whole)

    first, *rest = significant(tokens)
    terms = [operand(first)]
    for sign, token in zip(rest[::2], rest[1::2], strict=True):
        if sign in ("+", "-"):
            terms.append(operand(token) if sign == "+" else -operand(token))
        else:
            terms[-1] = _OPERATORS[sign.serialize()](terms[-1], operand(token))
    return sum(terms)


@lru_cache(maxsize=2048)
def color(value: str, current: Color = BLACK) -> Color | None:
    """The colour that a value names, or None. `current` is what `currentcolor` stands for."""
    tokens = components(value)
    return color_of(tokens[0], current) if len(tokens) == 1 else None


def color_of(token: Token, current: Color = BLACK) -> Color | None:
    try:
        return _color(token, current)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        return None


def colors_in(tokens: Iterable[Token], current: Color) -> list[Color]:
    """The colours among the tokens of a shadow or a gradient."""
    return [found for token in tokens if (found := color_of(token, current))]


def _color(token: Token, current: Color) -> Color:
    if token.type == "ident":
        token = _SYSTEM_COLORS.get(token.lower_value, token)
    elif token.type == "function":
        groups = [significant(group) for group in split_at_commas(token.arguments)]
        if token.lower_name == "light-dark":
            return _color(groups[0][0], current)
        if token.lower_name == "color-mix":
            return _mix(groups[-2], groups[-1], current)
        token = _with_plain_numbers(token, current)
    found = color4.parse_color(token)
    if found == "currentcolor":
        return current
    if found.space in ("hsl", "hwb"):
        found = found.to("srgb")
    channels = [channel or 0 for channel in found.coordinates]  # the other RGB spaces are near enough
    if found.space.startswith(("xyz", "lab", "lch", "ok")):
        xyz = found.to("lab").to("xyz-d50").coordinates
        channels = [max(sum(map(operator.mul, row, xyz)), 0) ** (1 / 2.2) for row in _XYZ_TO_RGB]
    return Color(*(max(0, min(channel, 1)) for channel in (*channels, found.alpha)))


def _with_plain_numbers(function: Token, current: Color) -> Token:
    """A colour function in the form that tinycss2 reads: `calc()` worked out, and `rgb(from …)` filled in."""
    tokens = significant(function.arguments)
    if function.lower_name.startswith("rgb") and tokens[0].serialize() == "from":
        base = _color(tokens[1], current)
        known = {"r": base.red * 255, "g": base.green * 255, "b": base.blue * 255, "alpha": base.alpha}
        tokens = [*components(re.sub(r"\b(r|g|b|alpha)\b", lambda name: str(known[name[0]]), _spaced(tokens[2:])))]
    elif all(token.type != "function" for token in tokens):
        return function
    words = []
    for token in tokens:
        word = token.serialize()
        words.append(f"{_evaluate(token, 16, 100)}{'%' * ('%' in word)}" if token.type == "function" else word)
    return components(f"{function.lower_name}({' '.join(words)})")[0]


def _mix(one: list[Token], other: list[Token], current: Color) -> Color:
    """`color-mix()`, in sRGB whatever space it names. Each argument is a colour and perhaps its share."""
    (first,), (second,) = colors_in(one, current), colors_in(other, current)
    shares = [token.value / 100 for token in one if token.type == "percentage"]
    shares += [1 - token.value / 100 for token in other if token.type == "percentage"]
    share = max(0, min(sum(shares) / len(shares), 1)) if shares else 0.5
    alpha = first.alpha * share + second.alpha * (1 - share)
    return first._replace(alpha=first.alpha * share / (alpha or 1)).over(second)._replace(alpha=alpha)


def _spaced(tokens: Iterable[Token]) -> str:
    return " ".join(token.serialize() for token in tokens)


def legacy_color(attribute: str) -> str:
    """An attribute such as `bgcolor` as a CSS colour. Browsers make one of any text, by the HTML standard's rules."""
    written = attribute.strip().lower()[:128]
    if written in ("", "transparent"):
        return ""
    if re.fullmatch("#[0-9a-f]{3}|#[0-9a-f]{6}", written) or (written.isalpha() and color(written)):
        return written
    digits = re.sub("[^0-9a-f]", "0", written.removeprefix("#"))
    size = max(math.ceil(len(digits) / 3), 1)
    channels = [digits.ljust(3 * size, "0")[start : start + size][-8:] for start in range(0, 3 * size, size)]
    while len(channels[0]) > 2 and all(channel[0] == "0" for channel in channels):
        channels = [channel[1:] for channel in channels]
    return "#" + "".join(channel[:2].zfill(2) for channel in channels)


def substitute(value: str, variables: Callable[[str], str | None]) -> str | None:
    """The value with each `var()` filled in. None if a variable is missing and has no fallback, or it grows absurd."""

    def filled(tokens: Sequence[Token]) -> str:
        text = ""
        for token in tokens:
            if token.type == "function" and token.lower_name == "var":
                name, *fallback = significant(token.arguments)
                found = variables(name.serialize())
                if found is None and not fallback:
                    raise ValueError
                text += filled(fallback[1:]) if found is None else found
            elif token.type in ("function", "() block"):
                is_call = token.type == "function"
                text += f"{token.name}({filled(token.arguments)})" if is_call else f"({filled(token.content)})"
            else:
                text += token.serialize()
            text += " "
            if len(text) > _LONGEST_SUBSTITUTION:
                raise ValueError
        return text.strip()

    try:
        return filled(components(value))
    except (ValueError, RecursionError):
        return None
