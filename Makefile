PYTHON ?= python3
# Another build, for example: make demo TORCH="torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126"
TORCH ?= torch==2.13.0
DATA ?= datasets
PRECISION ?= fast
BIN := .venv/bin

.PHONY: install demo test test-slow lint bench gpu-check

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/rqa demo

test: install
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" --precision "$(PRECISION)"
	$(BIN)/python -m benchmarks.answering --data "$(DATA)"

# It installs nothing, so that it works offline: without .venv it takes $(PYTHON) as it is.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check
