"""Runs the fuzz targets under atheris, one after another: `python -m tests.fuzz [TARGET...] [--seconds N]`.

Inputs that reached new code are kept in .cache/fuzz/TARGET/corpus for the next run, and one that fails is saved
beside them. `python -m tests.fuzz TARGET --replay FILE` runs that one again.
"""

import multiprocessing
import sys

import click

from tests.fuzz.engine import fuzz, load

TARGETS = ("imap", "address", "headers", "clean", "query", "oauth", "links")


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS))
@click.option("--seconds", default=180, show_default=True, help="For each target.")
@click.option("--replay", type=click.File("rb"), help="Check this one input.")
def main(targets, seconds, replay):
    if replay:
        data = replay.read()
        for name in targets or TARGETS:
            load(name).check(data)
        return
    failed = False
    for name in targets or TARGETS:
        # A forked process would skip the exit handler in which libFuzzer saves the failing input.
        process = multiprocessing.get_context("spawn").Process(target=fuzz, args=(name, seconds))
        process.start()
        process.join()
        print(f"{'FAIL' if process.exitcode else 'ok':4}  {name}", flush=True)
        failed |= process.exitcode != 0
    sys.exit(failed)


main()
