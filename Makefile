BIN := .venv/bin
PYTHON_VERSION := $(shell cat .python-version)
# It needs a newer rich than Hail allows, so it runs in an environment of its own.
IMPORT_LINTER := import-linter==2.18

.PHONY: setup demo test test-slow lint docs examples bench truth

setup: .venv/installed

# uv does pip's job in a tenth of the time.
.venv/installed: pyproject.toml constraints.txt .python-version
	sh scripts/make_venv.sh $(PYTHON_VERSION) $(PYTHON)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c constraints.txt --compile-bytecode -e ".[dev]"
	$(BIN)/python -m compileall -q immunolake immunolake/*/
	touch $@

demo: setup
	$(BIN)/immunolake demo demo

test: setup
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

# The plug-in's releases lag behind Dagster's, and each would pull Dagster back to its own.
.venv/postgres: .venv/installed
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps dagster-postgres==0.29.27 psycopg2-binary==2.9.13
	touch $@

test-slow: .venv/postgres
	$(BIN)/pytest -n 2 --dist loadfile -m slow

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/uv tool run --quiet --python $(BIN)/python --from $(IMPORT_LINTER) lint-imports --no-cache

docs: setup
	$(BIN)/python -m docs.generate

# The tutorials make projects of their own, so they run in a new folder each time.
examples: demo
	folder=$$(mktemp -d) && ln -s "$$PWD/demo" $$folder/ && $(BIN)/python -m docs.examples $$folder && rm -r $$folder

.venv-peers/installed: benchmarks/peers.txt | setup
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(BIN)/uv pip install --quiet --python .venv-peers/bin/python -r benchmarks/peers.txt
	touch $@

bench: setup .venv-peers/installed
	$(BIN)/python -m benchmarks $(BENCH)

truth: setup
	$(BIN)/python -m benchmarks.truth $(ROWS)
