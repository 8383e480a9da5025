PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: setup demo test lint docs bench

setup: .venv/installed

# uv does pip's job in a tenth of the time.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt --compile-bytecode -e ".[dev]"
	$(BIN)/python -m compileall -q orchestration assets modeling genomics expectations warehouse
	touch $@

demo: setup
	$(BIN)/immunolake demo demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: setup
	$(BIN)/python -m docs.generate

.venv-peers/installed: benchmarks/peers.txt | setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -r benchmarks/peers.txt
	touch $@

bench: setup .venv-peers/installed
	$(BIN)/python -m benchmarks $(BENCH)
