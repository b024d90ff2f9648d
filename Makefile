PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: study test test-kernels lint install

study: .venv/installed
	$(BIN)/motewise study

test: .venv/installed-dev
	$(BIN)/pytest -n auto --dist loadfile

# Numba's cache ignores the bounds flag. Uncompiled, the random streams warn as they wrap around.
test-kernels: .venv/installed-dev
	NUMBA_DISABLE_JIT=1 $(BIN)/pytest -n auto --dist loadfile -m kernel -W ignore::RuntimeWarning
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$$(mktemp -d)" $(BIN)/pytest -n auto --dist loadfile -m kernel

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Motewise needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all]'
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@ .venv/installed
