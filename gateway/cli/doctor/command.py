"""`mail-gateway doctor`."""

import asyncio
import logging
from typing import Any

import click

from gateway.cli.options import settings_options, typed_flags


@click.command()
@click.option("--json", "wants_json", is_flag=True, help="Print the report as JSON.")
@click.option("--report", "for_strangers", is_flag=True, help="Print what a bug report needs, and nothing private.")
@click.option("--user", metavar="LOGIN", help="Explain this user's rights under --policy.")
@settings_options()
def doctor(wants_json: bool, for_strangers: bool, user: str | None, **options: Any) -> None:
    """Check the settings and the mail servers, and name each fix. It sends no mail and changes no mailbox.

    Give it the flags and variables that `serve` gets. It exits with 1 if a check fails.
    """
    from gateway.cli.doctor.display import as_json, show
    from gateway.cli.doctor.examine import examine

    logging.disable()  # the report says it all, and libraries log what servers wrote
    report = asyncio.run(examine(typed_flags(options), user))
    if for_strangers:
        report = report.anonymous()
    if wants_json:
        click.echo(as_json(report))
    else:
        show(report)
    raise SystemExit(1 if report.counts["fail"] else 0)
