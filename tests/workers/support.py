import asyncio
import contextlib
import importlib
import sys
from pathlib import Path

import psutil

from gateway.workers.parser import Parser
from gateway.workers.pool import Workers

sys.path.append(str(Path(__file__).parent))
acts = importlib.import_module("worker_acts")


def with_workers(scenario, **options):
    """Run `scenario(parser_of)`, where `parser_of("ann")` is that mailbox's parser, and return its result."""

    async def run():
        workers = Workers(**options)
        try:
            return await scenario(lambda owner="ann": Parser(workers, owner))
        finally:
            await workers.close()

    return asyncio.run(run())


def fork_servers(pid=None):
    found = []
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] * ("forkserver" in " ".join(child.cmdline()))
    return found


def living_workers(pid=None):
    return [worker for server in fork_servers(pid) for worker in server.children()]


async def until(condition):
    async with asyncio.timeout(60):
        while not (found := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return found


def outcomes(results):
    return [getattr(result, "code", result) for result in results]
