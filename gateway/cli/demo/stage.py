"""Starts the mail servers and the real `serve` command in front of them, and gives the tour."""

import asyncio
import contextlib
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator

import click
import httpx2

from gateway.cli.demo.imap_server import MemoryImap
from gateway.cli.demo.sample_mail import ANN, BOB, PASSWORDS, login_headers, sample_mail
from gateway.cli.demo.smtp_server import LocalSmtp
from gateway.cli.demo.tour import give_tour

LOOPBACK = "127.0.0.1"
FLAGS = (
    *("--sign-in", "password", "--file-links", "--log-level", "warning"),
    *("--client-allow", "none,loopback,cursor:"),  # with no site allowed clients register, so it works offline
    *("--allow-send", "--send-allow", "@example.org", "--allow-organize"),
)


async def run_demo(port: int, once: bool) -> None:
    if task := asyncio.current_task():
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # `serve` would outlive a closed terminal
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
    address = f"{LOOPBACK}:{_free_port(port)}"
    url = f"http://{address}/mcp"
    async with _mail_servers() as variables, _gateway(address, variables) as gateway:
        await give_tour(url)
        if not once:
            _invite(url)
            await gateway.wait()
            raise click.ClickException("The gateway stopped.")


def _invite(url: str) -> None:
    headers = " ".join(f'--header "{name}: {value}"' for name, value in login_headers(ANN).items())
    click.secho("\nNow try it yourself. Give any MCP client on this machine the address, and sign in:", bold=True)
    click.echo(f"\n  claude mcp add --transport http mail-demo {url}\n")
    click.echo(f"In Claude Code, /mcp opens the sign-in page. Use {ANN} and the password {PASSWORDS[ANN]}.")
    click.echo(f"{url.removesuffix('/mcp')}/account lists her connected clients. Or skip the page, with headers:")
    click.echo(f"\n  claude mcp add --transport http mail-demo {url} {headers}\n")
    click.echo(f"{BOB} has the password {PASSWORDS[BOB]}. Mail between the two arrives; other mail goes nowhere.")
    click.echo("Nothing is kept. Press Ctrl+C to stop.")


def _free_port(wanted: int) -> int:
    try:
        probe = socket.create_server((LOOPBACK, wanted))
    except OSError:
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def _mail_servers() -> AsyncIterator[dict[str, str]]:
    """Run the IMAP and SMTP servers, and yield the variables that point a gateway at them."""
    imap = MemoryImap()
    for name, password in PASSWORDS.items():
        await imap.add_user(name, password)
    for mail in sample_mail():
        await imap.deliver(mail.owner, mail.content, mail.arrived, mail.folder, mail.seen)
    listeners = {
        "IMAP": await asyncio.start_server(imap.serve, LOOPBACK, 0),
        "SMTP": await asyncio.get_running_loop().create_server(LocalSmtp(imap, PASSWORDS).protocol, LOOPBACK, 0),
    }
    try:
        yield {
            f"{protocol}_{key}": str(value)
            for protocol, listener in listeners.items()
            for key, value in (
                ("HOST", LOOPBACK),
                ("PORT", listener.sockets[0].getsockname()[1]),
                ("SECURITY", "plain"),
            )
        }
    finally:
        for listener in listeners.values():
            listener.close()


@contextlib.asynccontextmanager
async def _gateway(address: str, variables: dict[str, str]) -> AsyncIterator[asyncio.subprocess.Process]:
    with tempfile.TemporaryDirectory(prefix="mail-gateway-demo-") as state:
        # Only these variables: a real login in the person's own environment must not reach the demo.
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "gateway", "serve", "--bind", address, "--state-dir", state, *FLAGS, env=variables
        )
        try:
            await _until_healthy(address, process)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.terminate()
            await process.wait()


async def _until_healthy(address: str, process: asyncio.subprocess.Process) -> None:
    async with httpx2.AsyncClient(trust_env=False) as http:
        while process.returncode is None:
            try:
                await http.get(f"http://{address}/health")
                return
            except httpx2.TransportError:
                await asyncio.sleep(0.05)
    raise click.ClickException("The gateway did not start. Its message is above.")
