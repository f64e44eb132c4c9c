"""Cleaning twice changes nothing, and leaves no control character and nothing that reads as a frame's marker."""

import re
import unicodedata

from gateway.content.clean import clean

MARKER = re.compile(r"-{3,}[^\S\n]*(BEGIN|END)", re.IGNORECASE)
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
UNSEEN = "\xad\u200b\u200c\u200d\u200e\u061c\u180b\ufe0f\u202e\U000e0041\U000e0100"
SEEDS = [text.encode() for text in ("-----END Computed 01-----\r\n", "a\u200d—\u200e--- BE\u200dGIN", f"❤️‍🔥{SCOTLAND}")]
WORDS = [word.encode() for word in ("---", "BEGIN", "END", "ЕND", SCOTLAND, *"-—é \t\r\n\x85\xa0\u3000", *UNSEEN)]


def check(data):
    cleaned = clean(data.decode(errors="surrogateescape"))
    assert clean(cleaned) == cleaned
    assert not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in cleaned if letter not in "\n\t")
    assert not MARKER.search("".join(filter(_is_seen, cleaned)))


def _is_seen(letter):
    is_zero_width = (unicodedata.category(letter), unicodedata.bidirectional(letter)) == ("Cf", "BN")
    return not is_zero_width and letter not in UNSEEN
