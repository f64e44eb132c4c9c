"""The report, for a person or as JSON."""

import json
import shlex
from dataclasses import asdict

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway import __version__
from gateway.cli.doctor.report import Check, ClientSetup, Report
from gateway.cli.terminal import printable

_STYLES = {"ok": "green", "warn": "bold yellow", "fail": "bold red"}
_NAME_WIDTH = 16
_PIPED_WIDTH = 10_000  # no wrapping, so that each check can be searched for


def as_json(report: Report) -> str:
    checks = [
        {"section": title, **{name: value for name, value in asdict(check).items() if value and name != "facts"}}
        for title, section in report.sections.items()
        for check in section
    ]
    client = report.client and {"claude_code": _command(report.client, " "), **report.client.configuration}
    document = {"version": __version__, "ok": not report.counts["fail"], "checks": checks, "client": client}
    return json.dumps(document, indent=2)


def show(report: Report) -> None:
    console = Console(highlight=False, markup=False, emoji=False)
    wrapping = console.is_terminal
    if not wrapping:
        console.width = _PIPED_WIDTH
    for title, checks in report.sections.items():
        console.print(printable(title), style="bold")
        for check in checks:
            console.print(_row(check, wrapping))
        console.print()
    console.print(_verdict(report))
    if report.client:
        _show_client(console, report.client)


def _row(check: Check, wrapping: bool) -> Table | Text:
    label = Text.assemble("  ", (check.status.ljust(4), _STYLES[check.status]), f"  {check.name:{_NAME_WIDTH}}  ")
    lines = [Text(printable(line)) for line in check.detail.split("\n")]
    if check.server_said:
        lines.append(Text(f"The server said: {check.server_said}", style="dim"))
    if check.remedy:
        lines.append(Text(f"Fix: {printable(check.remedy)}", style="cyan"))
    if not wrapping:
        return label + Text("\n" + " " * len(label)).join(lines)
    row = Table.grid()
    row.add_column(width=len(label), no_wrap=True)
    row.add_column(overflow="fold")
    row.add_row(label, Text("\n").join(lines))
    return row


def _verdict(report: Report) -> Text:
    counts = report.counts
    word = Text("Not ready", _STYLES["fail"]) if counts["fail"] else Text("Ready", "bold green")
    return Text.assemble(word, f": {counts['ok']} passed, {counts['warn']} to look at, {counts['fail']} failed.")


def _show_client(console: Console, client: ClientSetup) -> None:
    console.print("\nClient configuration", style="bold")
    console.print(client.note)
    if "${" in (command := _command(client, " \\\n  ")):
        console.print("Claude Code takes each ${NAME} from its environment. Elsewhere, type the value.")
    # What is to be pasted must not be wrapped.
    console.print("\nClaude Code:\n", style="dim")
    console.print(command, soft_wrap=True)
    console.print("\nA client that takes JSON:\n", style="dim")
    console.print(json.dumps(client.configuration, indent=2), soft_wrap=True)


def _command(client: ClientSetup, between_lines: str) -> str:
    return between_lines.join(shlex.join(line) for line in client.claude_code)
