"""`python -m tests.interop [CLIENT...]` prints one line a check, with what the client showed."""

import sys
import traceback

import click

from tests.interop import claude_code, conformance, inspector, sign_in, typescript
from tests.interop.programs import fetch
from tests.interop.stage import Stage

CLIENTS = {
    "conformance": conformance,
    "inspector": inspector,
    "typescript": typescript,
    "claude-code": claude_code,
    "sign-in": sign_in,
}


@click.command()
@click.argument("clients", nargs=-1, type=click.Choice(list(CLIENTS)))
def main(clients):
    with Stage(fetch()) as stage:
        passed = [
            report(f"{client}: {name}", check, stage)
            for client in clients or CLIENTS
            for name, check in CLIENTS[client].checks()
        ]
    print(f"{sum(passed)} of {len(passed)} checks passed")
    sys.exit(not all(passed))


def report(title, check, stage):
    try:
        passed, shown = True, check(stage) or ""
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        passed, shown = False, f"{type(error).__name__} in {place.name}: {str(error) or place.line}"
    print(f"{'ok' if passed else 'FAIL':4}  {title:50}  {' '.join(shown.split())}".rstrip(), flush=True)
    return passed


main()
