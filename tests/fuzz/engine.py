"""Hands one target to atheris, which ends the process when it is done."""

import importlib
from pathlib import Path

import atheris

SCRATCH = Path(__file__).parents[2] / ".cache" / "fuzz"


def load(name):
    return importlib.import_module(f"tests.fuzz.{name}")


def fuzz(name, seconds):
    with atheris.instrument_imports(include=["gateway"]):
        target = load(name)
    folder = SCRATCH / name
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{index}").write_bytes(seed)
    # Coverage does not see into a regular expression, so each target names the words that its patterns look for.
    escaped = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.WORDS)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in escaped))
    options = {
        "max_total_time": seconds,
        "timeout": 10,
        "dict": folder / "words",
        "artifact_prefix": f"{folder}/",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    atheris.Setup([name, str(corpus), *(f"-{option}={value}" for option, value in options.items())], target.check)
    atheris.Fuzz()
