PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
FLOORS := .venv/floors
# The tests start hundreds of processes, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: readout test lint floors

# The analysis run. If the e-mail data cannot be fetched, that study says so and checks its record.
readout: .venv/.ready
	@$(BIN)/readout fetch spec_tests/email || true
	@$(BIN)/pytest spec_tests

test: lint
	$(BIN)/pytest spec_tests
	$(BIN)/pytest simulations tests -n 2 --dist loadgroup

lint: .venv/.ready-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A sample of the tests, with each dependency at the oldest release that pyproject.toml allows.
# The shipped JSON Schema is left out, since an older pydantic words it otherwise.
# So is the check that reading leaves pandas unloaded: there, DuckDB's scan of an Arrow table loads it.
floors: $(FLOORS)/.ready
	$(FLOORS)/bin/pytest tests/format_1 tests/reading tests/api tests/plans/test_init.py tests/record/test_verify.py \
		tests/test_two_arm_study.py tests/docs/test_tutorial_as_installed.py -k "not shipped_schema and not does_not_import_pandas"

.venv/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

.venv/.ready-for-tests: .venv/.ready
	$(INSTALL) ".[dev,spark,sql]"
	@touch $@

$(FLOORS)/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
		| sed 's/>=/==/' > $(FLOORS)/requirements.txt
	grep -E '^(click|hypothesis|openpyxl|polars)==' constraints.txt >> $(FLOORS)/requirements.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --requirement $(FLOORS)/requirements.txt --editable .
	@touch $@
