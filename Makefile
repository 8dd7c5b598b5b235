PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

# The two ends of the supported range, and where their environments go.
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.14
ENVS ?= .venvs

PYTEST := -m pytest -q -n auto --dist loadgroup
# Wheels only, so that nothing needs a compiler.
INSTALL := -m pip install --quiet --only-binary :all:
# pyproject.toml's requirements, each pinned at its lower bound.
LOWEST = $(shell grep -o '"[a-z][^"]*>=[0-9.]*"' pyproject.toml | sed 's/>=/==/')

.PHONY: demo test test-newest test-lowest lab notebooks bench

demo: .venv/.package
	$(BIN)/marginkit

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python $(PYTEST)

test-newest: $(ENVS)/newest/.made
	$(<D)/bin/python $(INSTALL) --upgrade --upgrade-strategy eager \
		--editable ".[mip,dask]" --group test --group intelex
	OMP_NUM_THREADS=1 $(<D)/bin/python $(PYTEST)

# An old Dask never finishes closing a cluster that has lost a worker, so that test is left out.
test-lowest: $(ENVS)/lowest/.made
	$(<D)/bin/python $(INSTALL) --editable . $(LOWEST) --group test --group intelex
	OMP_NUM_THREADS=1 $(<D)/bin/python $(PYTEST) -k "not worker_killed"

lab: .venv/.lab
	$(BIN)/jupyter lab notebooks

notebooks: .venv/.test
	$(BIN)/python -m tests.manual.notebooks

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(DATA) $(ONLY)

.venv/.made: BASE = $(PYTHON)
$(ENVS)/newest/.made: BASE = $(NEWEST_PYTHON)
$(ENVS)/lowest/.made: BASE = $(OLDEST_PYTHON)
.venv/.made $(ENVS)/newest/.made $(ENVS)/lowest/.made:
	$(BASE) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) "pip>=25.1"
	touch $@

.venv/.package: pyproject.toml | .venv/.made
	$(BIN)/python $(INSTALL) --editable ".[mip,dask]"
	$(BIN)/python $(INSTALL) --editable ".[ecos]" 2>/dev/null || echo "ECOS is optional, and did not install."
	touch $@

.venv/.test: .venv/.package
	$(BIN)/python -m pip install --quiet --group test
	$(BIN)/python -m pip install --quiet --group libsvm || echo "LIBSVM needs a compiler. Its tests will skip."
	touch $@

.venv/.lab .venv/.bench: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
