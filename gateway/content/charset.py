"""Bytes to text."""

from functools import lru_cache

# What mail programs mean by these labels, likeliest first. "ASCII" says nothing about 8-bit bytes.
_MEANT: dict[str, tuple[str, ...]] = {
    "ascii": (),
    "utf-8": ("utf-8", "cp1252"),
    "iso8859-1": ("cp1252",),
    "iso8859-9": ("cp1254",),
    "tis-620": ("cp874",),
    "shift_jis_2004": ("cp932",),
    "iso2022_jp_2": ("iso2022_jp_2", "iso2022_jp_ext"),
    "euc_kr": ("cp949",),
}


def decode(data: bytes, charset_hint: str | None = None) -> str:
    """Read `data` as text, never failing. The declared charset narrows the choice to what it means and Unicode."""
    import chardet

    hints = _codecs(charset_hint[:40]) if charset_hint else ()
    likeliest = hints[0] if hints else "utf-8"
    found = chardet.detect(
        data,
        max_bytes=max(1, len(data)),  # a long table may be ASCII until its last row
        encoding_era=chardet.EncodingEra.ALL if hints else chardet.EncodingEra.MODERN_WEB,
        include_encodings=(*hints, "ascii", "utf-8", "utf-8-sig", "utf-16") if hints else None,
        no_match_encoding=likeliest,
        prefer_superset=True,
        compat_names=False,
    )
    return data.decode(found["encoding"] or likeliest, "replace")


@lru_cache(maxsize=128)
def _codecs(label: str) -> tuple[str, ...]:
    from chardet.registry import lookup_encoding

    name = lookup_encoding(label.strip("\"' "))
    return _MEANT.get(name, (name,)) if name else ()
