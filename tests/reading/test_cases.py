"""Small mails that were written after public bug reports, each read through the tools.

`cases/expected.json` has the call for each, and what its result must and must not contain. It is model-labelled.
"""

import json
from datetime import datetime
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "cases"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.servers("dovecot")
@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_case(client, user, case):
    assert user.append((FOLDER / case["file"]).read_bytes()) == 1
    result = client.call(case["tool"], **case["arguments"])
    text = " ".join(result.text.split())
    assert result.code is None
    assert [phrase for phrase in case["must_contain"] if phrase not in text] == [], text
    assert [phrase for phrase in case["must_not_contain"] if phrase in text] == [], text
    if "date" in case:
        assert datetime.fromisoformat(result.data["headers"]["date"]) == datetime.fromisoformat(case["date"])
