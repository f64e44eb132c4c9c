"""Bytes to text."""

from functools import lru_cache

# Mail programs write these labels on text in the larger Windows code page. "ASCII" says nothing about 8-bit bytes.
_MEANT = {"ascii": None, "iso8859-1": "cp1252", "iso8859-9": "cp1254", "shift_jis_2004": "cp932", "euc_kr": "cp949"}


def decode(data: bytes, charset_hint: str | None = None) -> str:
    """Read `data` as text, never failing. The declared charset narrows the choice to itself and UTF-8."""
    import chardet

    hint = _codec(charset_hint[:40]) if charset_hint else None
    found = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.ALL if hint else chardet.EncodingEra.MODERN_WEB,
        include_encodings=(hint, "ascii", "utf-8", "utf-8-sig", "utf-16") if hint else None,
        no_match_encoding=hint or "utf-8",
        prefer_superset=True,
        compat_names=False,
    )
    return data.decode(found["encoding"] or hint or "utf-8", "replace")


@lru_cache(maxsize=128)
def _codec(label: str) -> str | None:
    from chardet.registry import lookup_encoding

    name = lookup_encoding(label.strip("\"' "))
    return _MEANT.get(name, name) if name else None
