"""The scenarios of MCP's conformance suite that apply to any server. The others need its fixture tools."""

import json
from collections import Counter
from functools import partial

SCENARIOS = {
    "2025-11-25": ("server-initialize", "ping", "tools-list", "resources-list", "dns-rebinding-protection"),
    "2026-07-28": (
        "tools-list",
        "resources-list",
        "dns-rebinding-protection",
        "http-header-validation",
        "caching",
        "server-stateless",
    ),
}
NOT_APPLICABLE = {
    "sep-2575-server-rejects-undeclared-capability": "needs a fixture tool",
    "sep-2575-missing-capability-http-400": "needs a fixture tool",
    "sep-2549-prompts-list-caching-hints": "needs prompts",
}


def checks():
    for revision, scenarios in SCENARIOS.items():
        for scenario in scenarios:
            yield f"{revision} {scenario}", partial(run_scenario, revision=revision, scenario=scenario)


def run_scenario(stage, revision, scenario):
    home = stage.home()
    url = stage.tap(stage.shared, stage.user().login_headers).url
    options = ("--scenario", scenario, "--spec-version", revision, "--output-dir", home.folder)
    done = home.run("conformance", "server", "--url", url, *options)
    results = [result for file in home.folder.rglob("checks.json") for result in json.loads(file.read_text())]
    outcomes = Counter(NOT_APPLICABLE.get(result["id"], result["status"].lower()) for result in results)
    faults = [
        f"{result['id']}: {result.get('errorMessage')}"
        for result in results
        if result["status"] in ("FAILURE", "WARNING") and result["id"] not in NOT_APPLICABLE
    ]
    assert not faults, "; ".join(faults)
    assert outcomes["success"], done.stdout + done.stderr
    return ", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common())
