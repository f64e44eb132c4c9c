"""The HTML that goes out. Opening it loads nothing remote and runs nothing, whoever wrote it."""

import html
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from urllib.parse import unquote

import nh3
import tinycss2
from markdown_it import MarkdownIt
from markdown_it.token import Token
from selectolax.lexbor import LexborHTMLParser

QUOTE_STYLE = "margin:0 0 0 .8ex;border-left:1px solid #ccc;padding-left:1ex"

_TAGS = (
    "a abbr b big blockquote br caption center cite code col colgroup dd del div dl dt em font h1 h2 h3 h4 h5 h6 hr "
    "i img ins kbd li mark ol p pre q s small span strike strong sub sup table tbody td tfoot th thead tr tt u ul"
)
_LAYOUT_ATTRIBUTES = (
    "align bgcolor border cellpadding cellspacing color colspan dir face height hidden rowspan size start style "
    "valign width"
)
_STYLE_PROPERTY = re.compile(
    r"color|background(-color)?|display|visibility|opacity|overflow|direction|vertical-align|white-space"
    r"|(font|text|border|margin|padding|word)(-[a-z-]+)?|(min-|max-|line-)?(width|height)|list-style-type"
)
# No escape and no function but a colour's, so no url(). No negative length, which could cover the text above.
_STYLE_VALUE = re.compile(r"""(?:(?:rgb|hsl)a?\([\d\s.,%/]*+\)|(?<=[a-z])-|-(?=[a-z])|[\w\s#%.,'"!/])++""", re.I)
_MAX_SHEET, _MAX_INLINED = 200_000, 500  # characters: of all style sheets, and of one selector's rules
_QUOTE_MARKS = ("gmail_quote", "gmail_attr", "moz-cite-prefix", "cite")  # what mail programs fold quotes by
_LINK = re.compile(r"(?:https?|mailto|tel):", re.I)
_MARKDOWN_STYLES = {
    "table_open": "border-collapse:collapse",
    "th_open": "border:1px solid #ccc;padding:4px 8px",
    "td_open": "border:1px solid #ccc;padding:4px 8px",
    "blockquote_open": QUOTE_STYLE,
}
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])


def from_markdown(source: str) -> str:
    """Render Markdown. Raw HTML is shown as text, and an image becomes a link to it."""
    tokens = _MARKDOWN.parse(source)
    for token in tokens:
        if style := _MARKDOWN_STYLES.get(token.type):
            token.attrSet("style", f"{style};{token.attrGet('style') or ''}")
        if token.children:
            token.children = list(_images_as_links(token.children))
    return str(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def from_text(text: str) -> str:
    escaped = re.sub(r"(?m)^ | (?= )", "&nbsp;", html.escape(text.strip("\r\n"), quote=False))
    return "<br>\n".join(escaped.splitlines())


def sanitize(source: str, pictures: Collection[str] = ()) -> str:
    """Keep only harmless markup. An image gives way to its description, unless its Content-ID is among `pictures`."""
    page = LexborHTMLParser(source)
    _inline_style_sheets(page)
    kept = {f"cid:{content_id}" for content_id in pictures}
    for image in page.css("img"):
        scheme, _, target = (image.attributes.get("src") or "").strip().partition(":")
        spellings = (f"{scheme.lower()}:{spelling}" for spelling in (target, unquote(target)))
        if url := next((spelling for spelling in spellings if spelling in kept), None):
            image.attrs["src"] = url
        else:
            image.replace_with(image.attributes.get("alt") or "")

    def vet(tag: str, attribute: str, value: str) -> str | None:
        if attribute == "style":
            return _harmless_style(value) or None
        if attribute == "class" or (tag, attribute) == ("blockquote", "type"):
            return " ".join(word for word in value.split() if word in _QUOTE_MARKS) or None
        if attribute == "src":
            return value if value in kept else None
        return None if attribute == "href" and not _LINK.match(value.strip()) else value

    return nh3.clean(
        (page.body and page.body.html) or "",
        tags=set(_TAGS.split()),
        clean_content_tags={"script", "style", "title", "template", "iframe", "noembed", "noframes", "svg", "math"},
        attributes={
            "*": {"class", *_LAYOUT_ATTRIBUTES.split()},
            "a": {"href"},
            "blockquote": {"type"},
            "img": {"src", "alt"},
            "li": {"value"},
            "ol": {"type", "reversed"},
        },
        attribute_filter=vet,
        url_schemes={"http", "https", "mailto", "tel", "cid"},
    ).strip()


def words_only_in_html(source: str, text: str) -> list[str]:
    """What a recipient could get from the HTML version, hidden or in a link, that the text version does not hold."""
    page = LexborHTMLParser(source)
    targets = [node.attributes.get(name) or "" for name in ("href", "src") for node in page.css(f"[{name}]")]
    known_words, known_targets = set(re.findall(r"\w+", text)), set(re.split(r"[\s<>()\[\]]+", text))
    words = [word for word in re.findall(r"\w+", page.text(separator=" ")) if word not in known_words]
    links = [target for target in targets if target.removeprefix("mailto:") not in known_targets]
    return list(dict.fromkeys(filter(None, [*links, *words])))


def _images_as_links(tokens: list[Token]) -> Iterator[Token]:
    in_link = False
    for token in tokens:
        if token.type in ("link_open", "link_close"):
            in_link = token.type == "link_open"
        if token.type != "image":
            yield token
            continue
        target = str(token.attrGet("src"))
        label = Token("text", "", 0, content=token.content or target)
        if in_link or not _LINK.match(target):
            yield label
        else:
            yield from (Token("link_open", "a", 1, attrs={"href": target}), label, Token("link_close", "a", -1))


def _inline_style_sheets(page: LexborHTMLParser) -> None:
    """Copy the rules for a tag or a class into the elements' own styles, since the sheets themselves are dropped.

    Outlook sets `p.MsoNormal {margin: 0}` so, and without it every line of a quote gains a blank one.
    """
    rules: dict[str, str] = {}
    css = "".join(sheet.text() for sheet in page.tags("style") if "media" not in sheet.attributes)
    for rule in tinycss2.parse_stylesheet(css[:_MAX_SHEET], skip_comments=True, skip_whitespace=True):
        if rule.type == "qualified-rule" and (style := _harmless_style(tinycss2.serialize(rule.content))):
            for selector in map(str.strip, tinycss2.serialize(rule.prelude).lower().split(",")):
                rules[selector] = f"{rules.get(selector, '')}{style};"[-_MAX_INLINED:]
    room = _MAX_SHEET * 10
    for node in page.body.traverse() if rules and page.body else ():
        classes = (node.attributes.get("class") or "").lower().split()[:10]
        selectors = [node.tag or "", *(f"{tag}.{name}" for tag in ("", node.tag) for name in classes)]
        if style := "".join(rules.get(selector, "") for selector in selectors):
            if (room := room - len(style)) < 0:
                return
            node.attrs["style"] = style + (node.attributes.get("style") or "")


@lru_cache(maxsize=256)
def _harmless_style(style: str) -> str:
    declarations = [
        (found.lower_name, tinycss2.serialize(found.value).strip().replace('"', "'") + " !important" * found.important)
        for found in tinycss2.parse_blocks_contents(style, skip_comments=True, skip_whitespace=True)
        if found.type == "declaration"
    ]
    return ";".join(
        f"{name}:{value}"
        for name, value in declarations
        if _STYLE_PROPERTY.fullmatch(name) and _STYLE_VALUE.fullmatch(value)
    )
