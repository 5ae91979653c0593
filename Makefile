PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: install demo test test-cluster soak bench gpu seaweedfs lint keys surface

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "propray needs Python 3.11 or later. Name one, as in: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/propray run quickstart

test: install
	@command -v weed >/dev/null || echo 'The S3 tests skip without SeaweedFS. `make seaweedfs` installs it.'
	$(BIN)/python -m compileall -q propray
	tests/offline $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder \
		--ignore tests/on_ray --ignore tests/cluster --ignore tests/multinode -m 'not soak' $(ARGS)

test-cluster: install
	tests/offline $(BIN)/pytest tests/on_ray -m 'not soak' $(ARGS)
	tests/offline $(BIN)/pytest tests/cluster tests/multinode -m 'not soak' $(ARGS)

soak: install
	tests/offline $(BIN)/pytest tests/soak tests/cluster tests/multinode tests/annotate -m soak -v $(ARGS)

# DATA holds data sets as benchmarks/scores.py describes. BANKING77 is fetched into it if it is missing.
DATA ?= data
bench: install
	$(BIN)/propray fetch banking77 --output $(DATA)/banking77
	$(BIN)/python benchmarks/scores.py $(DATA) --seeds 0 $(ARGS)
	$(BIN)/python benchmarks/tagging.py peers $(DATA)/banking77/pool.csv --rounds 1

# It installs nothing, so that it also runs where torch for CUDA came with the machine.
gpu:
	PYTHONPATH=$(CURDIR):$$PYTHONPATH $(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) benchmarks/gpu.py $(ARGS)

seaweedfs: .tools/bin/weed

.tools/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge seaweedfs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

keys: install
	$(BIN)/python docs/make_keys.py > docs/keys.md

surface: install
	$(BIN)/python -m tests.promises.surface
