"""Cuts bodies into pages that fit a result. Offsets count characters of the whole, cleaned text."""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.content.quotes import QuoteRemover

LONGEST_HISTORY = 100_000
"""So much of a reply is read, to see whether all past its first page is quoted."""


class Page(NamedTuple):
    text: str
    next_offset: int | None


def pages(texts: Sequence[str], offset: int, most: int, room: int) -> list[Page]:
    """At most `most` characters of each text, and `room` in all."""
    shares = fair_shares([min(max(len(text) - offset, 0), most) for text in texts], room)
    return [_page(text, offset, share) for text, share in zip(texts, shares, strict=True)]


def conversation_pages(texts: Sequence[str], most: int, room: int) -> list[Page]:
    """The first page of each text, without the quotes and footers that repeat what an earlier page shows.

    A `next_offset` counts what was removed too, so it is right for reading that message alone.
    """
    found = _without_repeats(texts, most, [most] * len(texts))
    needs = [len(page.text) for page in found]
    return found if sum(needs) <= room else _without_repeats(texts, most, fair_shares(needs, room))


def _without_repeats(texts: Sequence[str], most: int, shares: Sequence[int]) -> list[Page]:
    quotes, found = QuoteRemover(), []
    for text, share in zip(texts, shares, strict=True):
        page = _page(text, 0, most)
        if len(shown := quotes.strip(page.text)) > share:
            page = _page(text, 0, share)
            shown = quotes.strip(page.text)
        elif page.next_offset and len(text) < LONGEST_HISTORY and len(whole := quotes.strip(text)) <= len(shown):
            page, shown = Page(text, None), whole  # all the rest is repeated too
        quotes.remember(page.text)
        found.append(Page(shown, page.next_offset))
    return found


def fair_shares(needs: Sequence[int], room: int) -> list[int]:
    """Divide `room` among texts: short ones get all they need, and long ones split the rest evenly."""
    shares = [0] * len(needs)
    for done, index in enumerate(sorted(range(len(needs)), key=needs.__getitem__)):
        shares[index] = min(needs[index], max(room, 0) // (len(needs) - done))
        room -= shares[index]
    return shares


def _page(text: str, offset: int, length: int) -> Page:
    end = offset + length
    return Page(text[offset:end], end if end < len(text) else None)
