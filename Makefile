PYTHON ?= python3
# Empty for the build that suits this machine's GPU. Otherwise pip's arguments, which later calls remember:
#   make demo TORCH="torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126"
TORCH ?=
DATA ?= datasets
PRECISION ?= fast
BIN := .venv/bin
EXTRAS := mlflow,onnx,pandas,parquet,search,slurm,tensorboard

.PHONY: install demo test test-slow test-lowest lint bench gpu-check always

install: .venv/installed

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# This file changes only when another build of torch is installed.
.venv/torch-build.json: always | $(BIN)/pip
	@$(BIN)/python -m rqa_console.machine.install_torch "$(TORCH)"

.venv/installed: pyproject.toml .venv/torch-build.json
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/rqa demo

test: install
	$(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4

test-slow: install
	$(BIN)/pytest -m slow

# The test tools come second, at their newest versions, and leave the first install's packages as they are.
test-lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct --editable ".[$(EXTRAS)]"
	$(BIN)/uv pip freeze --python .venv-lowest --exclude-editable > .venv-lowest/lowest.txt
	$(BIN)/uv pip install --python .venv-lowest --constraint .venv-lowest/lowest.txt --editable ".[dev]"
	.venv-lowest/bin/pytest -m "not slow" --numprocesses auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks.speed --data "$(DATA)" --precision "$(PRECISION)"
	$(BIN)/python -m benchmarks.waiting --data "$(DATA)" --precision "$(PRECISION)"
	$(BIN)/python -m benchmarks.prompting
	$(BIN)/python -m benchmarks.answering --data "$(DATA)"

# It installs nothing, so that it works offline: without .venv it takes $(PYTHON) as it is.
gpu-check:
	$(or $(wildcard $(BIN)/python),$(PYTHON)) -m benchmarks.gpu_check
