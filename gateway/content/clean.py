"""Removes what a person would not see but a model would read, and defuses imitations of the frame markers.

Cleaning twice changes nothing, so a worker may clean a long text before it is paged and framed.
"""

import re

_LINE_BREAK = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
# The flags of England, Scotland and Wales are the only honest use of tag characters.
_FLAGS = "|".join(
    "".join(chr(0xE0000 + ord(letter)) for letter in region) + "\U000e007f" for region in ("gbeng", "gbsct", "gbwls")
)
_INVISIBLE = re.compile(
    f"(\U0001f3f4(?:{_FLAGS}))|["
    "\x00-\x08\x0e-\x1f\x7f-\x9f"  # controls
    "\xad\u034f\u115f\u1160\u17b4\u17b5\u200b\u2060-\u2065\u3164\ufeff\uffa0"  # fillers and zero widths
    "\u202a-\u202e\u2066-\u206f"  # direction overrides
    "\ud800-\udfff\ufff0-\ufffb\ufffe\uffff\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e00ff\U000e01f0-\U000e0fff"  # tags
    "]+"
)
# Scripts and emoji need joiners, variation selectors and direction marks, but never more than two in a row, and
# need no joiner or selector between two ASCII characters. Longer runs can carry a hidden message.
_JOINERS = "\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0100-\U000e01ef"
_MARKS = f"{_JOINERS}\u061c\u200e\u200f"
_LONG_RUN = re.compile(f"([{_MARKS}]{{2}})[{_MARKS}]+")
_IDLE_JOINERS = re.compile(f"[{_JOINERS}](?<![^\x00-\xa0].)[{_JOINERS}]*+(?![^\x00-\xa0])")

_DASH = "[-\u02d7\u2010-\u2015\u2043\u2212\u2500\u2501\u2796\u2e3a\u2e3b\u30fc\ufe58\ufe63\uff0d]"
_LOOK_ALIKES = {"B": "BВΒＢ", "E": "EЕΕＥ", "G": "GԌＧ", "I": "IІΙＩl1", "N": "NΝＮ", "D": "DᎠＤ"}
_KEYWORD = "|".join(f"[{_MARKS}]*+".join(f"[{_LOOK_ALIKES[letter]}]" for letter in word) for word in ("BEGIN", "END"))
_DASHES = re.compile(f"{_DASH}(?:[{_MARKS}]*+{_DASH}){{2,}}+(?=([^\\S\n]|[{_MARKS}])*+(?P<keyword>(?i:{_KEYWORD}))?)")


def clean(text: str) -> str:
    if not text.isprintable():
        text = _INVISIBLE.sub(r"\1", _LINE_BREAK.sub("\n", text))
    elif not text.isascii():
        text = _INVISIBLE.sub(r"\1", text)
    text = _DASHES.sub(lambda run: "~" * len(run[0]) if run["keyword"] else run[0], text)
    # Joiners go last: one beside a long dash is idle once that has become a tilde.
    return text if text.isascii() else _IDLE_JOINERS.sub("", _LONG_RUN.sub(r"\1", text))
