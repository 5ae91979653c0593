PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint keys

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/propray run quickstart

test: install
	tests/offline $(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

keys: install
	$(BIN)/python docs/make_keys.py > docs/keys.md
