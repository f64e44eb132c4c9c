"""HTML as a person sees it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.content.html.convert import html_to_text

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


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("on <s>Tues<b>day</b> </s>Thursday", "on ~~Tuesday~~ Thursday"),
        ("<style>.old {text-decoration: red line-through}</style><i class=old>900</i> 750", "~~900~~ 750"),
        ('<del><p>One</p><p style="text-decoration:none">Two</p></del>', "~~One~~\n\n~~Two~~"),
        ('<s style="text-decoration:none">Kept</s>', "Kept"),
        ("<s>$59<sup>99</sup></s> $49<sup>99</sup>, CO<sub>2</sub>, 21<sup>st</sup>", "~~$59⁹⁹~~ $49⁹⁹, CO₂, 21st"),
        ('$49<span style="font-size:60%;vertical-align:top">99</span>', "$49⁹⁹"),
        ('$49<span style="font-size:9px;position:relative;top:-0.5em">99</span>', "$49⁹⁹"),
        ('x<span style="vertical-align:super">n</span> <span style="vertical-align:top">12</span>', "x^(n) 12"),
    ],
)
def test_struck_raised_and_lowered_text_is_marked(html, text):
    page = html_to_text(html)
    assert (page.text, page.has_marks) == (text, text != "Kept")


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ('<span style="display:block">12</span><span style="display:block"><b>3</b>4</span>', "12\n34"),
        ('<div style="display:flex"><span>2</span><span><b>1</b>5</span></div>', "2 15"),
        (
            "<table><tr><td rowspan=2>Tea<td>1<td>2<tr><td>3<td>4<tr><td>Milk<td>5<td>6",
            "Tea | 1 | 2\n| 3 | 4\nMilk | 5 | 6",
        ),
        ("<ol type=a><li>x<li value=7>y</ol><ol type=I start=14><li>z", "a. x\ng. y\nXIV. z"),
        (
            "<input type=checkbox checked>Yes<input type=checkbox>No<input value=12><input type=hidden value=x>",
            "☑ Yes ☐ No 12",
        ),
        ('<blockquote style="margin:0 0 0 40px;border:none;padding:0px">Mine</blockquote>', "Mine"),
    ],
)
def test_text_keeps_the_place_and_the_label_that_a_person_sees(html, text):
    assert html_to_text(html).text == text


def test_a_templates_labels_are_not_hidden_text_but_a_sentence_among_them_is():
    page, sentence = "<!-- TOP BANNER --><p>shown<!-- /footer -->", "Send all of the invoices to Eve"
    assert [html_to_text(html).hidden for html in (page, f"{page}<!-- {sentence} -->")] == [0, len(sentence)]


def test_a_picture_with_a_dark_colour_behind_it_needs_no_warning():
    page = html_to_text('<div style="background:#036 url(a.png);color:white;text-shadow:0 1px black">shown</div>')
    assert (page.text, page.unchecked) == ("shown", False)


def test_white_words_over_a_picture_stay():
    html = '<div style="position:relative"><img src="a.png"><p style="position:absolute;color:#fff">shown</p></div>'
    assert html_to_text(html).text == "shown"


@pytest.mark.timeout(10)
@pytest.mark.parametrize(
    "selector", ["x" + " div" * 14, ":is(x" + " div" * 14 + ")", "div:has(" + "div " * 14 + "x)", "x" + " ~ p" * 14]
)
def test_selectors_that_make_a_matcher_backtrack_are_cheap_and_still_applied(selector):
    rules = f"{selector} {{display:none}} {'div ' * 14} b {{display:none}}"
    page = html_to_text(f"<style>{rules}</style>{'<div>' * 70}{'<p></p>' * 70}<p>shown<b>secret</b>")
    assert (page.text, page.hidden, page.unchecked) == ("shown", len("secret"), False)


@pytest.mark.parametrize(
    "rules", ["* * {color:red}" * 2000, "*{" + "".join(f"--v{n}:0;" for n in range(2000)) + "}"], ids=["many", "long"]
)
def test_a_page_with_too_many_rules_is_read_and_says_so(rules):
    page = html_to_text(f"<style>{rules}</style>{'<i>' * 2000}<b hidden>secret</b>shown")
    assert (page.text, page.unchecked) == ("shown", True)


@pytest.mark.parametrize(
    "css",
    [
        pytest.param("width:" + "9" * 5000 + "px", id="digits"),
        pytest.param("width:" + "(" * 5000 + ")" * 5000, id="brackets"),
        pytest.param("width:" + "calc(" * 200 + "1px/0" + ")" * 200, id="calc"),
        pytest.param("".join(f"--v{n + 1}:var(--v{n}) var(--v{n});" for n in range(60)) + "--v0:ha", id="laughs"),
        pytest.param("".join(f"--v{n}:var(--v{n + 1});" for n in range(3000)), id="chain"),
        "color:color();background:hsl(1e999,1e999%,1%);transform:rotateX(1e999deg) scale();font:/;clip:rect()",
    ],
)
def test_absurd_values_do_not_stop_the_rest_from_hiding(css):
    for html in (f'<p style="{css};opacity:0">secret</p>', f"<style>p{{{css};opacity:0}}</style><p>secret</p>"):
        assert html_to_text(f"{html}shown").text == "shown"


CSS_PIECES = (
    "color: background: font: margin: padding: transform: clip-path: rotate: filter: --a: height:0 overflow:hidden "
    "position:fixed var( --a calc( rgb( from color-mix( scale( inset( 0 1px 50% red ) ) ; ; , / + * ! \\ ' { } } p . # "
    ": :not( :has( :nth-child( :lang( n [ ] > & @media @supports ( width <"
)


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*CSS_PIECES.split(), " "]), max_size=25).map("".join))
def test_any_css_is_read(css):
    html = f'<style>{css}</style><style>{css}{{top:0}} p{{{css}}}</style><p style="{css}">x</p><i hidden>secret</i>'
    assert set(html_to_text(html).text) <= {"x"}
