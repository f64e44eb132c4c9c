# Each target does its own set-up, in a venv with the versions of constraints.txt. It needs Python 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench interop fuzz constraints

# ARGS goes to the program: make demo ARGS=--once, make test ARGS="-k dovecot", make bench ARGS="peers load".
demo: $(VENV)/installed-demo
	$(BIN)/mail-gateway demo $(ARGS)

test: $(VENV)/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

interop: $(VENV)/installed-dev
	$(BIN)/python -m tests.interop $(ARGS)

fuzz: $(VENV)/installed-fuzz
	$(BIN)/python -m tests.fuzz $(ARGS)

# Pins what pyproject.toml needs on every supported Python. Pins that still fit stay, unless ARGS=--upgrade.
constraints: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command "make constraints" --output-file constraints.txt $(ARGS)

$(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[$*]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
