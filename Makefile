# Each target sets up .venv by itself. PYTHON must be 3.15 or later.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint bench digits

demo: .venv/.core
	$(BIN)/python docs/examples/demo.py

# One BLAS thread a worker: more would only fight over the cores.
test: .venv/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# ONLY="linear files" picks some of tests/benchmarks/bench_*.py.
bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ONLY)

digits: .venv/.dev
	for study in tests/benchmarks/digits_*.py; do \
	    $(BIN)/python -m tests.benchmarks.$$(basename $$study .py) || exit; done

.venv/.core: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.core
