PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin
# On PATH, as tests look there for the servers that pip installs.
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" python -m pytest --numprocesses auto --maxprocesses 4
# A compiled module shadows its source, so a change to either file of the pair means a rebuild.
INTERFACES := $(wildcard streameval/*.pxd streameval/*/*.pxd)
BUILD_INPUTS := pyproject.toml setup.py $(INTERFACES) $(INTERFACES:.pxd=.py)

.PHONY: demo stack test quick lint benchmarks

demo: .venv/core
	$(BIN)/streameval demo

stack: .venv/core
	$(BIN)/python examples/monitoring/stack.py $(ARGS)

test: .venv/$(EXTRAS)
	$(PYTEST) --dist loadfile $(ARGS)

quick: .venv/$(EXTRAS)
	$(PYTEST) --dist worksteal @tests/quick.args $(ARGS)

lint: .venv/$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmarks: .venv/$(EXTRAS)
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: $(BUILD_INPUTS) | $(BIN)/python
	@echo "Installing and compiling; this takes a minute or two."
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/$(EXTRAS): $(BUILD_INPUTS) | $(BIN)/python
	@echo "Installing and compiling; this takes a minute or two."
	$(BIN)/python -m pip install --quiet --editable ".[$(EXTRAS)]"
	@touch $@ .venv/core
