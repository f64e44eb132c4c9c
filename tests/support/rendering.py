"""Which text of a page shows in Chromium, judged by its pixels."""

import io

from PIL import Image, ImageChops

_WIDEST, _TALLEST = 2000, 30_000
_FAINTEST = 18  # of 255
_LOWEST = 3  # pixels of ink

_TEXT_NODES = """() => {
    const found = [], walker = document.createTreeWalker(document.documentElement, NodeFilter.SHOW_TEXT);
    for (let node; node = walker.nextNode();) {
        if (!node.data.trim() || node.parentElement.closest("style, script, title")) continue;
        const range = document.createRange();
        range.selectNodeContents(node);
        found.push([node.data, [...range.getClientRects()].map(box => [box.left, box.top, box.right, box.bottom])]);
    }
    return found;
}"""
_UNPAINT_TEXT = """() => {
    for (const element of document.querySelectorAll("*")) {
        const set = (name, value) => element.style?.setProperty(name, value, "important");
        if (getComputedStyle(element).backgroundClip == "text") set("background", "none");
        set("-webkit-text-fill-color", "transparent");
        set("-webkit-text-stroke-color", "transparent");
        set("text-shadow", "none");
        if (element.closest("text")) set("fill", "transparent");
    }
}"""


def texts_on_screen(page, html):
    """Each text node, in order, with whether it can be seen. `page` is a `mail_page`.

    The page is drawn with and without its letters. A node is seen if that changes enough pixels in its boxes.
    """
    page.set_content(html)
    nodes = page.evaluate(_TEXT_NODES)
    with_letters = _screenshot(page)
    page.evaluate(_UNPAINT_TEXT)
    ink = ImageChops.difference(with_letters, _screenshot(page)).convert("L").point(lambda level: level >= _FAINTEST)
    return [(text, any(_has_ink(ink, box) for box in boxes)) for text, boxes in nodes]


def _screenshot(page):
    picture = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": _WIDEST, "height": _TALLEST})
    return Image.open(io.BytesIO(picture)).convert("RGB")


def _has_ink(ink, box):
    edges = [max(0, min(round(edge), limit)) for edge, limit in zip(box, ink.size * 2, strict=True)]
    inked = ink.crop(edges).getbbox()
    return bool(inked) and inked[3] - inked[1] >= _LOWEST
