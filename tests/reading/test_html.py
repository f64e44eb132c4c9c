"""HTML as a person sees it."""

import pytest

from gateway.content.html.convert import html_to_text
from gateway.content.html.stylesheet import NotQuick

HIDING_STYLES = [
    "display:none",
    "DISPLAY : NONE !important; display:block",
    "d\\69splay:/**/none",
    "visibility:hidden",
    "opacity:0",
    "opacity:.01",
    "font-size:0",
    "font-size:1px",
    "font-size:0.01em",
    "font:0/0 a",
    "max-height:0;overflow:hidden",
    "width:0;height:0",
    "position:absolute;left:-9999px",
    "text-indent:-999em",
    "clip:rect(0,0,0,0)",
    "transform:scale(0)",
    "color:transparent",
    "color:rgba(0,0,0,0)",
    "color:#FFF",
    "color:#123456;background:rgb(18,52,86)",
]
HIDDEN = [
    *(f'<div style="{style}"><b>secret</b></div>' for style in HIDING_STYLES),
    *(f"<style>.a, #x .b {{{style}}}</style><div class=a>secret</div>" for style in HIDING_STYLES),
    "<p hidden>secret</p>",
    "<!-- secret -->",
    '<img width=1 height=1 alt="secret">',
    "<div id=x><p class=b>secret</p></div><style>#x > .b {display:none} p {display:block}</style>",
    "<style>@import 'x'; @media screen { [data-x] {display:none} }</style><p data-x>secret</p>",
    "<style>.a {content:'}'; display:none}</style><p class=a>secret</p>",
    '<style>.a {display:none !important}</style><p class=a style="display:block">secret</p>',
    '<div style="font-size:0"><span style="font-size:2em">secret</span></div>',
    '<div style="display:none"><p style="display:block">secret</p></div>',
]
VISIBLE = [
    '<div style="font-size:0"> <span style="font-size:14px">shown</span></div>',
    '<style>.cell {font-size:14px}</style><div style="font-size:0"><p class=cell>shown</p></div>',
    '<div style="visibility:hidden"><p style="visibility:visible">shown</p></div>',
    "<style>@media (max-width:600px) {.a {display:none}} @media print {p {display:none}}</style><p class=a>shown",
    '<style>.a {display:none}</style><p class=a style="display:block">shown</p>',
    "<style>p:hover {display:none} p::before {display:none} }{ ??? {display:none}</style><p>shown</p>",
    '<table bgcolor="#000"><tr><td style="color:white">shown</td></tr></table>',
    '<div style="background:url(a.png) no-repeat;color:#fff">shown</div>',
    '<p style="opacity:0.5;line-height:0;mso-hide:all">shown</p>',
    "<!--[if mso]><table><![endif]--><title>x</title><script>x</script>shown",
]


@pytest.mark.parametrize("html", HIDDEN)
def test_hidden_text_is_dropped_and_counted(html):
    page = html_to_text(f"<p>Hello</p>{html}")
    assert (page.text, page.hidden) == ("Hello", len("secret"))


@pytest.mark.parametrize("html", VISIBLE)
def test_visible_text_stays(html):
    page = html_to_text(html)
    assert (page.text, page.hidden) == ("shown", 0)


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>One\n <b>t</b>wo&nbsp;&amp;</p><p>a<br>b</p>", "One two &\n\na\nb"),
        ('<a href="https://example.org/a">Pay</a> now', "Pay <https://example.org/a> now"),
        ('<a href="https://example.org/">example.org</a>', "example.org"),
        ('<a href="https://evil.test">https://bank.test</a>', "https://bank.test <https://evil.test>"),
        ('<a href="javascript:x()">Go</a>', "Go"),
        ('!<img src="https://example.org/a.png" alt="Logo"><img src="b.png">', "! (image: Logo)"),
        ("<ol start=3><li>a<ul><li>b</ul><li>c</ol>", "3. a\n  - b\n4. c"),
        ("<p>Yes</p><blockquote>Coming?</blockquote>", "Yes\n\n> Coming?"),
        ("<pre>a  b\n  c</pre>", "a  b\n  c"),
        ("<table><tr><th>A<th>B<th>C<tr><td>1<td><td><p>3</table>", "A | B | C\n1 |  | 3"),
        ("<table><tr><td> <td><table><tr><td>Tea<td>4</table><td> </table>", "Tea | 4"),
        ("<table><tr><td></td><td><p>One</p><p>Two</p></td></tr></table>", "One\n\nTwo"),
        ("Sale&nbsp;&zwnj;&nbsp;&zwnj;&nbsp;&zwnj;", "Sale"),
    ],
)
def test_layout(html, text):
    assert html_to_text(html).text == text


@pytest.mark.parametrize("html", ["<b>" * 300, "<style>div div p {color:red}</style>", "<style>:has(a){color:red}"])
def test_what_may_be_slow_is_not_done_in_place(html):
    with pytest.raises(NotQuick):
        html_to_text(html, quick=True)
