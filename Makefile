PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: readout test lint

# The analysis run. If the e-mail data cannot be fetched, that study says so and checks its record.
readout: .venv/.ready
	@$(BIN)/readout fetch spec_tests/email || true
	@$(BIN)/pytest spec_tests

test: lint
	$(BIN)/pytest spec_tests
	$(BIN)/pytest tests simulations -n 2 --dist loadgroup

lint: .venv/.ready-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/.ready-for-tests: .venv/.ready
	$(INSTALL) ".[dev,spark,sql]"
	@touch $@
