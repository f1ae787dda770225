PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: readout test lint

readout: $(READY)  ## The analysis run: the bundled studies.
	-@$(BIN)/readout fetch spec_tests/email
	@$(BIN)/pytest spec_tests

test: lint  ## Every check and every test.
	$(BIN)/pytest spec_tests simulations
	$(BIN)/pytest tests -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@
