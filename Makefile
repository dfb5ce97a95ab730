PYTHON ?= python3
BIN := .venv/bin
# One more than the cores, since many tests wait on terminals and subprocesses.
TEST_WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.process_cpu_count() + 1, 8))")
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# Without cached bytecode, every launch would parse all of its modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test check compiled bench captures clean

demo: .venv/.app
	@$(BIN)/stepaway

test: .venv/.dev
	@$(MAKE) --no-print-directory --jobs 2 check compiled
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist worksteal --quiet

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check --quiet .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

compiled: .venv/.dev
	$(BIN)/python -c "from stepaway.engine.jit import builds, compiler; compiler.ensure_compiled(builds.ALL_BUILDS, compiler.make_compile_notifier())"

bench: .venv/.dev
	$(BIN)/python benchmarks/run.py $(ONLY)

captures: .venv/.dev
	$(BIN)/python tests/support/captures.py

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "stepaway needs Python 3.15 or later. Try: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv

.venv/.app: pyproject.toml | $(BIN)/python
	@echo "Installing into .venv, which takes a minute or two, once."
	$(PIP) --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(PIP) --no-compile --editable '.[dev]'
	@touch $@ .venv/.app
