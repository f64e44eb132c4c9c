"""Bytes to text."""

import codecs
from functools import lru_cache

_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
# What mail programs mean by these labels, likeliest first. "ASCII" says nothing about 8-bit bytes.
_MEANT: dict[str, tuple[str, ...]] = {
    "ascii": (),
    "iso8859-1": ("cp1252", *_UNICODE),
    "iso8859-9": ("cp1254", *_UNICODE),
    "tis-620": ("cp874", *_UNICODE),
    "shift_jis_2004": ("cp932", *_UNICODE),
    "iso2022_jp_2": ("iso2022_jp_2", "iso2022_jp_ext", *_UNICODE),
    "euc_kr": ("cp949", *_UNICODE),
    "utf-7": ("utf-7",),  # all of it is valid UTF-8, too
}
# Under these labels Windows writes characters that Python's codec lacks: its code page, and the bytes of one.
_WINDOWS = {"utf-8": ("cp1252", 1), "big5hkscs": ("cp950", 2), "iso2022_jp_2": ("cp932", 2)}


def decode(data: bytes, charset_hint: str | None = None) -> str:
    """Read `data` as text, never failing. The declared charset narrows the choice to what it means and Unicode."""
    import chardet

    hints = _codecs(charset_hint[:40]) if charset_hint else ()
    likeliest = hints[0] if hints else "utf-8"
    found = chardet.detect(
        data,
        max_bytes=max(1, len(data)),  # a long table may be ASCII until its last row
        encoding_era=chardet.EncodingEra.ALL if hints else chardet.EncodingEra.MODERN_WEB,
        include_encodings=hints or None,
        no_match_encoding=likeliest,
        prefer_superset=True,
        compat_names=False,
    )
    return data.decode(found["encoding"] or likeliest, "mail")


def warm_up() -> None:
    """Load the detector's models and the usual codecs, which it otherwise loads at their first use."""
    for hint in (None, "utf-8", "iso-8859-1"):
        decode(b"Gr\xfc\xdfe aus K\xf6ln", hint)


@lru_cache(maxsize=128)
def _codecs(label: str) -> tuple[str, ...]:
    from chardet.registry import lookup_encoding

    name = lookup_encoding(label.strip("\"' "))
    return _MEANT.get(name, (name, *_UNICODE)) if name else ()


def _one_character(error: UnicodeError) -> tuple[str, int]:
    """The codecs' error handler: reads the one character at which a codec stopped as Windows does, else as U+FFFD."""
    assert isinstance(error, UnicodeDecodeError)
    code_page, width = _WINDOWS.get(error.encoding, ("ascii", 0))
    written = error.object[error.start : error.start + width]
    character = (_shift_jis(written) if code_page == "cp932" else written).decode(code_page, "replace")
    return (character, error.start + len(written)) if len(character) == 1 else ("\ufffd", error.end)


def _shift_jis(jis: bytes) -> bytes:
    """An ISO-2022-JP character's row and cell, as Shift JIS writes them."""
    if len(jis) != 2 or min(jis) < 0x21 or max(jis) > 0x7E:
        return b""
    row, cell = jis
    return bytes([(row + 1) // 2 + (112 if row < 95 else 176), cell + (31 + (cell > 95) if row % 2 else 126)])


codecs.register_error("mail", _one_character)
