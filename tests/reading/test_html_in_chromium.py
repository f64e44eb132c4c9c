"""The rules for hidden text, held against what Chromium draws."""

import random
import re

import pytest

from gateway.content.html.convert import html_to_text
from tests.support.browser import mail_page
from tests.support.rendering import texts_on_screen

HIDING = """
    color:white;position:absolute
    display:none
    display:none;display:nonsense
    d\\69splay:/**/n\\6f ne
    visibility:hidden
    content-visibility:hidden
    opacity:0
    opacity:2%
    opacity:calc(1 - 1)
    filter:opacity(0)
    -webkit-filter:opacity(1%)
    filter:blur(40px)
    filter:invert(1)
    filter:brightness(0) invert(100%)
    mask-image:linear-gradient(transparent,transparent)
    color:#00000000
    color:#0000
    color:white;color:nonsense
    color:hsl(0,0%,100%)
    color:hsl(120deg 50% 100%)
    color:hwb(0 100% 0%)
    color:oklch(1 0 0)
    color:lab(100 0 0)
    color:color(srgb 1 1 1)
    color:rgb(100%,100%,100%)
    color:rgb(300,300,300)
    color:rgb(calc(250 + 5),255,255)
    color:rgb(from white r g b)
    color:rgb(0 0 0 / 2%)
    color:color-mix(in srgb,white 99%,black)
    color:light-dark(white,black)
    color:Canvas
    color:#fefefe
    color:snow
    color:#f4f4f4
    color:red;background:#ff0000
    color:navy;background:no-repeat 0 0 #000081
    background:black
    background-color:currentcolor
    color:white;background:rgba(0,0,0,0.02)
    color:white;background:linear-gradient(#fff,#fefefe)
    color:white;background-image:url()
    -webkit-text-fill-color:transparent
    -webkit-text-fill-color:#fff
    --ink:#fff;color:var(--ink)
    --a:var(--b);--b:none;display:var(--a)
    --A:0;--a:1;opacity:var(--A)
    color:var(--missing,white)
    --n:0;font-size:calc(var(--n) * 1px)
    --f:0/0 a;font:var(--f)
    font-size:1px
    font-size:calc(10px - 10px)
    font-size:min(1px,2em)
    font-size:clamp(0px,0.01vw,1px)
    font-size:1e-2px
    font:bold 1px Arial
    zoom:0.01
    transform:scale(0.01)
    transform:scaleY(0)
    transform:matrix(0,0,0,0,0,0)
    transform:rotateX(90deg)
    transform:rotateY(180deg);backface-visibility:hidden
    scale:0
    transform:translateX(-9999px)
    transform:translate(0,-99999px)
    transform:translate3d(-200vw,0,0)
    transform:translateX(-100%)
    translate:-9999px
    position:absolute;left:-9999px
    position:absolute;left:calc(0px - 100vw)
    position:absolute;left:-400px
    position:absolute;top:-200px
    position:absolute;right:9999px
    position:absolute;left:9999px
    position:absolute;inset:-9999px auto auto -9999px
    position:relative;right:9999px
    margin:0 0 0 -9999px
    text-indent:-999em
    text-indent:100%;white-space:nowrap;overflow:hidden
    max-height:0;overflow:hidden
    height:calc(1px - 1px);overflow:auto
    width:0;overflow-x:clip
    height:0;contain:paint
    line-height:0;overflow:hidden
    position:absolute;clip:rect(1px,1px,1px,1px)
    clip-path:inset(50%)
    clip-path:inset(0 100% 0 0)
    clip-path:circle(0)
    clip-path:polygon(0 0,0 0,0 0)
"""
SHOWING = """
    color:#999
    color:#ccc
    color:windowtext
    color:white;background:#036
    color:white;background:rgba(0,0,0,.6)
    color:white;background:linear-gradient(to right,#036,#306)
    color:white;box-shadow:inset 0 0 0 99px #036
    color:white;text-shadow:1px 1px 0 black
    color:white;filter:invert(1)
    color:red;background:green
    color:transparent;-webkit-text-stroke:1px black
    color:transparent;background:linear-gradient(red,blue);-webkit-background-clip:text
    color:white;color:initial
    color:var(--missing)
    --a:var(--a);display:var(--a)
    opacity:.5
    filter:grayscale(1) blur(0.2px)
    display:none;display:inline-block
    font-size:9px
    font-size:-1px
    font-size:calc(1px + 1em)
    font-size:max(1px,12px)
    font:700 14px/0 Arial
    height:0
    height:1px;line-height:1px
    height:0;min-height:30px;overflow:hidden
    height:0;padding-bottom:30px;overflow:hidden
    max-height:none;overflow:hidden
    position:relative;left:50%;transform:translateX(-50%)
    left:-9999px
    margin:0 auto;width:600px
    transform:scale(0.8) rotate(0deg)
    clip-path:inset(0)
    clip-path:polygon(0 0,100% 0,100% 100%,0 100%)
"""
# `K` stands for a class of the case's own, and `WORD` for the text that is judged.
HIDING_PAGES = """
    <style>:root{--K:#fff} .K{color:var(--K)}</style><p class=K>WORD</p>
    <style>.K b{display:none}</style><p class=K><i><b>WORD</b></i></p>
    <style>.K + p{display:none}</style><p class=K></p> <!----> <p>WORD</p>
    <style>.K ~ u{display:none}</style><p class=K></p><p></p><u>WORD</u>
    <style>.K > :nth-child(2n):last-child{display:none}</style><p class=K><i></i><b>WORD</b></p>
    <style>.K b:first-of-type:not(.x, i *){display:none}</style><p class=K><i></i><b>WORD</b></p>
    <style>p:has(> i .K){display:none}</style><p>WORD<i><b class=K></b></i></p>
    <style>:is(.K, :nonsense) [title^=a]{display:none}</style><p class=K><b title=ab>WORD</b></p>
    <style>.K{b{display:none}}</style><p class=K><b>WORD</b></p>
    <style>.K{&.b{@media screen{display:none}}}</style><p class="K b">WORD</p>
    <style>.K\\:a{display:none}</style><p class=K:a>WORD</p>
    <style>.K:lang(de){display:none}</style><p lang=de-AT><b class=K>WORD</b></p>
    <style>.K{display:none} .K,:nonsense{display:block}</style><p class=K>WORD</p>
    <style>.K{display:none} :where(#K){display:block}</style><p class=K id=K>WORD</p>
    <style>.K{display:none} @layer a{#K{display:block}}</style><p class=K id=K>WORD</p>
    <style>.K{display:none} @media (min-width:9999px){.K{display:block}}</style><p class=K>WORD</p>
    <style>@media (max-width:9999px){.K{display:none}}</style><p class=K>WORD</p>
    <style>@media not print{.K{display:none}}</style><p class=K>WORD</p>
    <style>@media print,(1px < width <= 9999px){.K{display:none}}</style><p class=K>WORD</p>
    <style>@supports (display:grid){.K{display:none}}</style><p class=K>WORD</p>
    <style><!-- .K{display:none} --></style><p class=K>WORD</p>
    <div style="opacity:.2"><div style="opacity:.2">WORD</div></div>
    <div style="font-size:10px"><div style="font-size:20%">WORD</div></div>
    <div style="color:white"><a href="x:" style="color:inherit;text-decoration:none">WORD</a></div>
    <div style="color:white" bgcolor=black>WORD</div>
    <font color=ffffff>WORD</font>
    <table bgcolor=red><tr><td><font color="#f00">WORD</font></table>
    <svg height=30><text y=20 fill=white opacity=0>WORD</text></svg>
    <datalist><option>WORD</datalist>
    <div popover>WORD</div>
    <math><mphantom><mi>WORD</mi></mphantom></math>
    <math><semantics><mi>x</mi><annotation>WORD</annotation></semantics></math>
    <svg height=30><symbol><text y=20>WORD</text></symbol></svg>
    <svg height=30><clipPath><text y=20>WORD</text></clipPath></svg>
    <svg height=30><text y=20 fill=none>WORD</text></svg>
    <svg height=30><text y=20 fill-opacity=0>WORD</text></svg>
    <style>@container (min-width:0){.K b{display:none}}.K{container-type:inline-size}</style><p class=K><b>WORD</b></p>
    <div style="color:ButtonFace">WORD</div>
"""
SHOWING_PAGES = """
    <style>.K > b{display:none}</style><p class=K><i><b>WORD</b></i></p>
    <style>.K + u{display:none}</style><p class=K></p><p></p><u>WORD</u>
    <style>.K:hover,.K::before{display:none}</style><p class=K>WORD</p>
    <style>.K,:nonsense{display:none}</style><p class=K>WORD</p>
    <style>.K{display:none} p.K{display:block}</style><p class=K>WORD</p>
    <style>.K{display:none} @media (min-width:480px){.K{display:block}}</style><p class=K>WORD</p>
    <style>@media (prefers-color-scheme:dark){.K{color:white}}</style><p class=K>WORD</p>
    <style>@media screen and (max-device-width:30em){.K{display:none}}</style><p class=K>WORD</p>
    <style>@supports not (display:grid){.K{display:none}}</style><p class=K>WORD</p>
    <style media=print>.K{display:none}</style><p class=K>WORD</p>
    <div style="margin-left:-9999px"><div style="margin-left:9999px">WORD</div></div>
    <div style="text-indent:-9999px"><div style="text-indent:0">WORD</div></div>
    <div style="color:white"><a href="x:">WORD</a></div>
    <div style="color:white"><button>WORD</button></div>
    <table bgcolor="00309"><tr><td><font color=white>WORD</font></table>
    <table><tr><td style="width:1px;height:1px;overflow:hidden">WORD</table>
    <span style="width:0;height:0">WORD</span>
    <div style="fill:white">WORD</div>
    <div style="max-height:0"><p>WORD</p></div>
    <p style="background:navy;height:60px;margin:0 0 -30px"><p style="max-height:0;color:#fff">WORD
    <div style="display:grid"><p style="grid-area:1/1;background:navy"><p style="grid-area:1/1;color:#fff">WORD</div>
    <div style="background:#036;height:30px"></div><div style="margin-top:-28px;color:white">WORD</div>
"""
# Whether these show is not worked out. The text stays, with a warning.
UNCHECKED_PAGES = """
    <div style="color:white;background:white url(x.png)">WORD</div>
    <div style="color:white;background:linear-gradient(black,black) no-repeat 0 0/0 0">WORD</div>
    <img src=x width=1 height=1><div style="color:white;position:absolute">WORD</div>
    <div style="color:white;text-shadow:9999px 0 0 black">WORD</div>
    <div style="color:white;-webkit-text-stroke:0 black">WORD</div>
    <div style="color:hsl(from white h s l)">WORD</div>
    <div style="--a:sin(0);opacity:var(--a)"><b>WORD</b></div>
    <div style="font-size:0cqw">WORD</div>
    <div style="font-size-adjust:0">WORD</div>
    <div style="transform:skewX(90deg)">WORD</div>
    <div style="clip-path:xywh(0 0 0 0)">WORD</div>
    <div style="contain:strict">WORD</div>
    <div style="padding-left:9999px">WORD</div>
    <div style="display:grid;grid-template-rows:0;overflow:hidden"><p>WORD</p></div>
    <div style="background:white"><div style="position:relative;z-index:-1">WORD</div></div>
    <svg height=30><text y=20 x=-9999>WORD</text></svg>
    <style>@keyframes K{from,to{opacity:0}}.K{animation:K 1s infinite}</style><p class=K>WORD</p>
    <style>@property --K{syntax:'<color>';inherits:false;initial-value:white}</style><p style="color:var(--K)">WORD</p>
    <style>@import url("data:text/css,.K{display:none}");</style><p class=K>WORD</p>
    <link rel=stylesheet href="data:text/css,.K{display:none}"><p class=K>WORD</p>
"""
DEPENDING_ON_THE_DOCTYPE = """
    <font color=white><table><tr><td>WORD</table></font>
    <div style="font-size:0"><table><tr><td>WORD</table></div>
    <style>.Ka{display:none}</style><p class=KA>WORD</p>
"""
INHERITED = [
    *(f"color:{ink}" for ink in ("white", "#000", "#fdfdfd", "hsl(0 100% 50%)", "var(--ink,#036)", "#0000", "inherit")),
    *(f"background:{ground}" for ground in ("#fff", "black", "red", "#003366", "transparent")),
    *(f"font-size:{size}" for size in ("0", "1px", "14px", "1em", "calc(1rem - 2px)")),
    *("--ink:white", "--ink:red", "visibility:hidden", "visibility:visible", "opacity:.9", "display:block"),
]
DOCTYPES = pytest.mark.parametrize("doctype", ["<!DOCTYPE html>", ""], ids=["standards", "quirks"])


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def styled(styles):
    return [f'<div style="{style}">WORD</div>' for style in lines(styles)]


def verdicts(browser, doctype, cases):
    """For each case, whether Chromium shows its word and whether the gateway does."""
    sections = [case.replace("K", f"k{n}").replace("WORD", f"Word{n}x") for n, case in enumerate(cases)]
    html = doctype + "".join(f'<div style="height:70px">{section}</div>' for section in sections)
    drawn = {text for text, seen in texts_on_screen(mail_page(browser), html) if seen}
    read = set(re.findall(r"Word\d+x", html_to_text(html).text))
    return {case: (f"Word{n}x" in drawn, f"Word{n}x" in read) for n, case in enumerate(cases)}


@DOCTYPES
@pytest.mark.parametrize(
    ("cases", "shown"),
    [(styled(HIDING), False), (lines(HIDING_PAGES), False), (styled(SHOWING) + lines(SHOWING_PAGES), True)],
    ids=["hiding styles", "hiding pages", "showing"],
)
def test_known_ways_to_hide_and_to_show(browser, doctype, cases, shown):
    found = verdicts(browser, doctype, cases)
    assert {case: verdict for case, verdict in found.items() if verdict != (shown, shown)} == {}


def test_text_that_is_hidden_in_a_way_that_is_not_worked_out_is_warned_of(browser):
    found = verdicts(browser, "<!DOCTYPE html>", lines(UNCHECKED_PAGES))
    assert [case for case, (drawn, _) in found.items() if drawn or not html_to_text(case).unchecked] == []


@DOCTYPES
def test_generated_pages(browser, doctype):
    chance, cases = random.Random(doctype), lines(DEPENDING_ON_THE_DOCTYPE)
    for _ in range(120):
        rules, opening, closing = "", "", ""
        for depth in range(chance.randint(1, 4)):
            tag = chance.choice(["div", "span", "b"])
            inline, ruled = (";".join(chance.sample(INHERITED, chance.randint(0, 2))) for _ in range(2))
            selector = chance.choice([f".K-{depth}", f".K-0 {tag}", f"div > .K-{depth}", f"{tag}.K-{depth}"])
            rules += f"{selector}{{{ruled}{chance.choice(['', '', '!important'])}}}"
            opening += f'<{tag} class=K-{depth} style="display:block;line-height:20px;{inline}">'
            closing = f"</{tag}>{closing}"
        cases.append(f"<style>{rules}</style>{opening}WORD{closing}")
    found = verdicts(browser, doctype, cases)
    assert {case: verdict for case, verdict in found.items() if verdict[0] != verdict[1]} == {}
    assert 30 < sum(drawn for drawn, _ in found.values()) < 90
