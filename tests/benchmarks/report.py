"""What a section found: tables of figures, and targets beside what was measured."""

import operator
from dataclasses import dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table


@dataclass
class Target:
    what: str
    wanted: str
    measured: str
    met: bool


@dataclass
class Report:
    """Each table is {row: {column: figure}}. `failures` are wrong answers that did not stop the section."""

    tables: dict = field(default_factory=dict)
    targets: list = field(default_factory=list)
    failures: list = field(default_factory=list)

    def add(self, table, row, column, figure):
        self.tables.setdefault(table, {}).setdefault(row, {})[column] = figure

    def at_least(self, what, measured, bound, unit=""):
        self._judge(what, measured, "at least", operator.ge, bound, unit)

    def at_most(self, what, measured, bound, unit=""):
        self._judge(what, measured, "at most", operator.le, bound, unit)

    def _judge(self, what, measured, relation, holds, bound, unit):
        wanted = f"{relation} {bound:,} {unit}".strip()
        self.targets.append(Target(what, wanted, f"{_shown(measured)} {unit}".strip(), holds(measured, bound)))


def print_table(title, rows):
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    table = Table("", *columns, box=box.MARKDOWN)
    for name, row in rows.items():
        table.add_row(name, *(_shown(row.get(column, "")) for column in columns))
    Console(width=300, markup=False, highlight=False).print(f"\n{title}", table)


def print_targets(targets):
    rows = {
        target.what: {"Target": target.wanted, "Measured": target.measured, "": "met" if target.met else "MISSED"}
        for target in targets
    }
    print_table("Targets", rows)


def _shown(figure):
    if isinstance(figure, float):
        return f"{figure:,.2f}" if abs(figure) < 20 else f"{figure:,.0f}"
    return f"{figure:,}" if isinstance(figure, int) else str(figure)
