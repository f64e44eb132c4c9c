"""Compares a message's plain text with the text of its HTML, which is what a person sees.

The plain form is shown only if it `says_the_same`, word for word. So `disagrees`, which has to judge, decides only
whether there is a warning.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from gateway.content.links import ADDRESS, URL, host_of

_PICTURE = re.compile(r"\[cid:(?:image\d{1,4}\.(?:png|jpg|gif)@)?[0-9A-Fa-f.-]{1,40}\]|[\[(]image:")
_LIST_NUMBER = re.compile(r"^[> \t]*+\d{1,3}[.)][ \t]|\[\d{1,3}\]", re.MULTILINE)
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # scripts whose lines break anywhere: each letter is a word
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_TOKEN = re.compile(rf"[-−]?\d+(?:[.,:/-]\d+)*|{_LETTER}+|[$€£¥₹%@±☐☑☒✓✔✗✘{_UNSPACED}]")
_WORD = re.compile(rf"{_LETTER}{{2,}}|[{_UNSPACED}]")
_FIGURE = re.compile(r"\d++(?:[ .,/-]\d++)*+")
_DIGITS = re.compile(r"\d+")
_WRAPPED_LINK = re.compile(r"<(?:https?://|mailto:)[^<>]{1,3000}+>", re.IGNORECASE)
_MARKUP = re.compile(r"<style\b[^<]*+|</?[a-z][a-z0-9]*+(?:\s[^<>]*+)?/?>|&#?\w{2,8};", re.IGNORECASE)
_HEADING = re.compile(r"(?<=\n)[^\w\n]*+\w++(?![.!])[^\w\n]*+$", re.MULTILINE)
_POINTS_TO_HTML = re.compile(r"html|browser|navigateur|navegador|plain.text|text.version", re.IGNORECASE)
_LEADING_LABEL = re.compile(r"\A\s*+[A-Za-z]{2,12}\d?: ")
_HOME_PAGE = re.compile(r"\b(\w{3,30}) <https?://(?:www\.)?\1\.[a-z]{2,6}/?>", re.IGNORECASE)
_ACCENTED = re.compile("[à-öø-ž]")
_NEGATIONS = frozenset({"not", "no", "never", "don", "nicht", "kein", "keine", "pas", "non", "niet", "nao", "не"})
_IDLE_WORDS = frozenset({"the", "a", "an", "plain", "text", "html"})  # with which each form may name itself
_LINK_WORDS = frozenset({"click", "here", "visit", "go", "see", "link", "below"})  # each form words its links its way
_LONGEST_NOTICE = 400  # characters
LONGEST_STUB = 1000
_LONGEST_ASIDE = 11  # words, such as "To read this issue on the web, go to"
_LARGEST_FOREIGN_SHARE = 0.2
_LONGEST_PLACEHOLDER = 20  # characters
_FEWEST_WORDS_OF_A_LETTER = 75


def says_the_same(plain: str, from_html: str) -> bool:
    """Whether the two have the same words, figures and links, in the same order. Layout does not count.

    Nor does what filters and mail programs do to one form alone: a label of one word at the very start, one word with
    another accent, and a name that the HTML links to the home page of that name.
    """
    shown = _tokens(from_html)
    candidates = (_tokens(text) for text in {plain, _LEADING_LABEL.sub("", plain)})
    return any(_same_words(said, shown) for said in candidates) and _links(plain) in (
        _links(from_html),
        _links(_HOME_PAGE.sub("", from_html)),
    )


def _same_words(said: list[str], shown: list[str]) -> bool:
    if len(said) != len(shown):
        return False
    differing = [pair for pair in zip(said, shown, strict=True) if pair[0] != pair[1]]
    return len(differing) <= 1 and all(_ACCENTED.sub("?", one) == _ACCENTED.sub("?", other) for one, other in differing)


def is_placeholder(from_html: str, plain: str) -> bool:
    """Whether the HTML is a word or two that a sender's template left in, beside a whole letter in plain text."""
    if len(from_html) > _LONGEST_PLACEHOLDER or _DIGITS.search(from_html) or len(_tokens(from_html)) > 2:
        return False
    return len(_tokens(plain[: 20 * LONGEST_STUB])) > _FEWEST_WORDS_OF_A_LETTER


def is_stub(plain: str, from_html: str) -> bool:
    """Whether the plain form only stands in for the HTML one: it is empty, points there, or says far less."""
    if len(plain) > LONGEST_STUB:
        return False
    said, shown = _tokens(plain), _tokens(from_html[: 20 * LONGEST_STUB])
    if not said or not shown:
        return bool(from_html) and not said
    return _points_to_html(plain, said, shown) or len(shown) > 3 * len(said) + 20


def disagrees(plain: str, from_html: str) -> bool:
    """Whether the plain form has a figure, an address, a site or a statement that the HTML lacks."""
    plain = _MARKUP.sub(" ", _WRAPPED_LINK.sub(lambda link: "".join(link[0].split()), plain))
    said, shown = _unaccented(_prose(plain)), _unaccented(_prose(from_html))
    if _has_other_figures(said, shown) or set(ADDRESS.findall(said)) - set(ADDRESS.findall(from_html.casefold())):
        return True
    words, shown_words = _WORD.findall(said), _WORD.findall(shown)
    if len(plain) <= LONGEST_STUB and _points_to_html(plain, words, shown_words):
        return False
    sites, shown_sites = _sites(plain), _sites(from_html)
    if sites - shown_sites and shown_sites - sites:
        return True
    if sites and is_stub(plain, from_html):  # it points to a copy on the web
        return False
    said = _without_notices(said, shown)
    # In a long mail, a word alone on its line is a heading or a button.
    sentences = _HEADING.sub("", said) if len(said) > LONGEST_STUB else said
    return _has_other_words(_WORD.findall(said), shown_words, set(_WORD.findall(sentences)) - _LINK_WORDS)


def _without_notices(said: str, shown: str) -> str:
    """The plain text without its short paragraphs that only tell of the HTML form, such as "view in a browser"."""
    known = set(_WORD.findall(shown))
    return "\n".join(
        paragraph
        for paragraph in re.split(r"\n[ \t]*+\n", said)
        if len(paragraph) > _LONGEST_NOTICE
        or not _POINTS_TO_HTML.search(paragraph)
        or known.issuperset(_WORD.findall(paragraph))
    )


def _unaccented(text: str) -> str:
    return _ACCENTED.sub(lambda letter: unicodedata.normalize("NFD", letter[0])[0], text)


def _points_to_html(plain: str, said: list[str], shown: list[str]) -> bool:
    return bool(_POINTS_TO_HTML.search(URL.sub("", plain))) and len(set(said) & set(shown)) < 0.7 * len(set(said))


def _has_other_figures(said: str, shown: str) -> bool:
    """Figures may be grouped differently, as in an account number with and without spaces."""
    groups = set(_DIGITS.findall(shown))
    whole = {"".join(_DIGITS.findall(figure)) for figure in _FIGURE.findall(shown)}
    figures = (_DIGITS.findall(figure) for figure in _FIGURE.findall(_LIST_NUMBER.sub("", said)))
    return any("".join(own) not in whole and not groups.issuperset(own) for own in figures)


def _has_other_words(said: list[str], shown: list[str], weighty: set[str]) -> bool:
    """Whether the plain form's words say something that the HTML's do not.

    That takes many words or a passage that the HTML lacks, another word in place of a `weighty` one, or a "not" in only
    one of them.
    """
    known, own = set(shown), set(said)
    if len(own - known) > _LARGEST_FOREIGN_SHARE * len(own):
        return True
    pairs, own_pairs, run = set(pairwise(shown)), set(), 0
    for pair in pairwise(said):
        own_pairs.add(pair)
        run = 0 if pair in pairs else run + 1
        if run > _LONGEST_ASIDE:
            return True
    gaps = {(before, after) for before, word, after in _triples(shown) if word not in own}
    return any(
        (word in weighty and word not in known and (before, after) in gaps)
        or (word in _NEGATIONS and (before, after) in pairs and (before, after) not in own_pairs)
        for before, word, after in _triples(said)
    ) or any(
        word in _NEGATIONS and (before, after) in own_pairs and (before, after) not in pairs
        for before, word, after in _triples(shown)
    )


def _triples(words: list[str]) -> Iterator[tuple[str, str, str]]:
    return zip(["", *words], words, [*words[1:], ""], strict=False)


def _prose(text: str) -> str:
    """The text in lower case, without links and without what either form writes for pictures."""
    return _PICTURE.sub(" ", URL.sub(" ", text)).casefold()


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(_prose(text)) if token not in _IDLE_WORDS]


def _links(text: str) -> list[str]:
    found = (url.rstrip("/.,;:!?)]") for url in URL.findall(text))
    return list(dict.fromkeys(found))


def _sites(text: str) -> set[str]:
    hosts = (host_of(url) for url in URL.findall(text) if url[:4].lower() == "http")
    return {".".join(host.split(".")[-2:]) for host in hosts}
