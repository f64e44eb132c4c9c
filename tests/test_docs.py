"""The reference pages say what the product does."""

import re
from pathlib import Path

import pytest

from gateway.accounts.header_login import HEADERS
from gateway.cli.options import shown_default
from gateway.errors import Code
from gateway.settings.model import FLAGS, flag_name
from gateway.tools.catalog import TOOLS

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def rows(page, first_heading):
    """The cells of the table whose header row starts so."""
    text = (ROOT / "docs" / page).read_text()
    table = text[text.index(first_heading) :].partition("\n\n")[0]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def test_every_tool_and_argument():
    documented = {
        name.strip("`"): re.findall(r"`(\w+)`", taken) for name, _, taken, _ in rows("tools.md", "| Tool | L")
    }
    assert documented == {name: tool.arguments.names() for name, tool in TOOLS.items()}


def test_every_error_code():
    assert [code.strip("`") for code, _ in rows("tools.md", "| Code |")] == list(Code)


def test_every_flag_with_its_default():
    expected = [
        [f"`{flag_name(name)} {flag.title}".strip() + "`", f"`{default}`" if default else "", flag.description]
        for name, flag in FLAGS.items()
        for default in [shown_default(name)]
    ]
    assert [
        [flag, default, text.replace("`", "")] for flag, default, text in rows("settings.md", "| Flag |")
    ] == expected


def test_every_header():
    assert [row[0].strip("`") for row in rows("logins.md", "| Header |") if row[0]] == [
        *HEADERS[:4],
        "X-Mail-Timezone",
        *HEADERS[4:],
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_each_promise_names_tests_that_exist():
    named = re.findall(r"`(\w+/test_\w+\.py)(?:::(\w+))?`", (ROOT / "docs/security.md").read_text())
    assert named
    for path, test in named:
        assert f"def {test}" in (ROOT / "tests" / path).read_text(), (path, test)
