PYTHON ?= python3
DATA ?= ../shared/data
BIN := .venv/bin

.PHONY: demo test lab notebooks bench

demo: .venv/.package
	$(BIN)/marginkit

test: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadgroup

lab: .venv/.lab
	$(BIN)/jupyter lab notebooks

notebooks: .venv/.test
	$(BIN)/jupyter execute --inplace notebooks/*.ipynb

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(DATA) $(ONLY)

.venv/.package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[ecos,mip,dask]"
	touch $@

.venv/.test .venv/.lab .venv/.bench: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@
