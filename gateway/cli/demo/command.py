"""The `demo` command. Whatever is slow to import, or comes with the extra, waits until it runs."""

from importlib.util import find_spec

import click


@click.command()
@click.option("--once", is_flag=True, help="Exit after the tour.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8033,
    show_default=True,
    help="Loopback port to serve on. If it is taken, a free one is used.",
)
def demo(once: bool, port: int) -> None:
    """Try the gateway on an embedded mail server with two sample users."""
    if not (find_spec("pymap") and find_spec("aiosmtpd")):
        raise click.ClickException(
            "The demo's mail server is not installed. Install mail-gateway with its `demo` extra: "
            'in a clone, run `pip install ".[demo]"` or `make demo`.'
        )
    import asyncio

    from gateway.cli.demo.stage import run_demo

    try:
        asyncio.run(run_demo(port, once))
    except* (KeyboardInterrupt, asyncio.CancelledError, BrokenPipeError):
        pass  # it was stopped, or its output went to `head`. The MCP client wraps these in groups
