"""Web and mail addresses in text."""

import re
from urllib.parse import urlsplit

URL = re.compile(r"(?:https?://|ftp://|mailto:|tel:)[^\s<>\"]++", re.IGNORECASE)
ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)++")
LONG_LINK = re.compile(r"\[long link to [^\s\]]++\]")
"""What `shorten_links` writes."""

_LONGEST_SHOWN = 100
_LONG = re.compile(rf"(<)?((?:https?://|ftp://|mailto:)[^\s<>\"]{{{_LONGEST_SHOWN - 10},}}+)(?(1)>)", re.IGNORECASE)
_HOST = re.compile(r"[\w.:@+-]{1,253}")


def shorten_links(text: str) -> str:
    """Each link of over 100 characters as `[long link to HOST]`, which nobody can take for a working one."""

    def shortened(found: re.Match[str]) -> str:
        url = found[2] if found[1] else found[2].rstrip(".,;:!?)]'")  # the rest belongs to the sentence
        if len(url) <= _LONGEST_SHOWN:
            return found[0]
        return f"[long link to {host_of(url) or '?'}]{found[2][len(url) :]}"

    return _LONG.sub(shortened, text) if "://" in text or "mailto:" in text else text


def host_of(url: str) -> str:
    """Where a browser would go, or the address of a `mailto:`. Empty if that cannot be told."""
    try:
        split = urlsplit(url[:10_000].replace("\\", "/"))
        host = split.path if split.scheme == "mailto" else split.hostname or ""
    except ValueError:
        return ""
    # What stands before an @ is a login, however long it is, and not the host.
    return host.lower() if _HOST.fullmatch(host) and (split.path or split.query or len(url) <= 10_000) else ""
