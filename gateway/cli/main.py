"""The `mail-gateway` command. A subcommand's module is imported only when it runs, so start-up stays quick."""

import importlib
import sys
from typing import Any

import click

from gateway import __version__
from gateway.errors import ConfigError, GatewayError

_COMMANDS = {
    "serve": ("gateway.cli.serve", "Serve MCP over HTTP, or over stdio."),
    "doctor": ("gateway.cli.doctor.command", "Check the settings and the mail servers, and name each fix."),
    "demo": ("gateway.cli.demo.command", "Try the gateway on an embedded mail server."),
    "login": ("gateway.cli.login", "Sign in to a configured account with OAuth."),
    "revoke": ("gateway.cli.revoke", "End all of a user's sign-ins and file links."),
    "headers": ("gateway.cli.headers", "Print a configured account's X-Mail-* headers as JSON."),
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(importlib.import_module(_COMMANDS[cmd_name][0]), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        if sys.platform == "win32":
            raise click.ClickException("mail-gateway needs Linux or macOS. On Windows, install and run it in WSL.")
        try:
            return super().invoke(ctx)
        except (ConfigError, GatewayError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="mail-gateway", message="%(prog)s %(version)s")
def main() -> None:
    """An MCP server that gives AI agents a mailbox over IMAP and SMTP."""
