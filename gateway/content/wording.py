"""Reduces text to what survives being quoted, so that a quote or a footer can be compared with its original."""

import re

from gateway.content.links import LONG_LINK

# Mail programs wrap a quote anew, and add, drop and rewrite its links, bullets and the names of its pictures.
_ADDED = (
    rf"<(?:https?://|mailto:|tel:)[^<>\s]*+>|{LONG_LINK.pattern}|\[cid:[^\s\[\]]*+\]|[\[(]image: [^\])]{{0,100}}+[\])]"
)
# Striking a quote out is an answer, and so is a tick or an emoji.
_SIGNS = "~$€£¥%\u2600-\u27bf\U0001f300-\U0001faff"
_LAYOUT = re.compile(rf"{_ADDED}|(?!(?<=\d)[.,]\d)[^\w{_SIGNS}][^\w<\[({_SIGNS}]*+")


def wording(text: str) -> str:
    """The text's letters, figures and signs, without spaces, punctuation or link targets."""
    return _LAYOUT.sub("", text)
