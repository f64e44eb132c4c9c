"""Runs the benchmark's sections, prints their tables and targets, and saves each as JSON in the scratch folder."""

import dataclasses
import importlib
import json
import os
import platform
import sys
import time
from pathlib import Path

import click
import psutil

from tests.benchmarks import peers
from tests.benchmarks.bench import Bench
from tests.benchmarks.chart import bar_chart
from tests.benchmarks.report import Report, print_table, print_targets
from tests.benchmarks.timing import WrongAnswer
from tests.servers.background import NotInstalled

SECTIONS = (
    "peers",
    "load",
    "scale",
    "neighbour",
    "isolation",
    "memory",
    "startup",
    "jobs",
    "whole_jobs",
    "recall",
    "groups",
    "wide",
    "sizes",
    "documents",
    "newsletters",
    "attachments",
    "links",
    "sign_in",
    "stress",
)
SCRATCH = Path(__file__).resolve().parents[2] / ".cache" / "bench"


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--quick", is_flag=True, help="Do little, to see that it runs. The figures mean nothing.")
@click.option("--scratch", type=click.Path(path_type=Path), default=SCRATCH, help="For peers, mailboxes and results.")
@click.option(
    "--chart", type=click.Path(path_type=Path), help="Where `peers` draws its chart. Default: by the results."
)
def main(sections, quick, scratch, chart):
    """Measure the named sections, or all. Needs Dovecot, and npm for a peer. Exits 1 on a wrong answer."""
    results = scratch.resolve() / "results"
    results.mkdir(parents=True, exist_ok=True)
    machine = _machine()
    print(machine)
    reports = []
    for name in sections or SECTIONS:
        report = _run(name, scratch.resolve(), quick)
        reports.append(report)
        saved = {"machine": machine, "quick": quick, **dataclasses.asdict(report)}
        (results / f"{name}.json").write_text(json.dumps(saved, indent=1))
        if times := report.tables.get(peers.TIMES):
            (chart or results / "performance.svg").write_text(bar_chart(peers.TIMES, times))

    if targets := [target for report in reports for target in report.targets]:
        print_targets(targets)
    failures = [failure for report in reports for failure in report.failures]
    for failure in failures:
        print(f"\nWrong answer: {failure}")
    print(f"\nResults are in {results}")
    sys.exit(bool(failures))


def _run(name, scratch, quick):
    section, started = importlib.import_module(f"tests.benchmarks.{name}"), time.monotonic()
    print(f"\n== {name}: {section.__doc__.splitlines()[0]}", flush=True)
    try:
        with Bench(scratch, quick) as bench:
            report = section.run(bench)
    except WrongAnswer as wrong:
        report = Report(failures=[f"{name}: {wrong}"])
    except NotInstalled as missing:
        raise click.ClickException(str(missing)) from None
    for title, rows in report.tables.items():
        print_table(title, rows)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
    return report


def _machine():
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()} on {platform.machine()}"
    return f"{system}, {os.cpu_count()} cores, {memory:.0f} GiB, Python {platform.python_version()}"


if __name__ == "__main__":
    main()
