PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
# A run starts many processes, and each would compile the same modules again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: repro test test-slow lint

repro: .venv/installed
	dvc repro
	@csiloc results

# Two test processes share the cores, and idle BLAS threads would spin on them.
test test-slow: export OPENBLAS_NUM_THREADS = 1
test test-slow: export OMP_NUM_THREADS = 1

test: lint
	pytest -n 2 --dist loadfile -m "not slow"

test-slow: .venv/installed-dev
	pytest -n 2 --dist loadfile -rs -m slow

lint: .venv/installed-dev
	ruff format --check .
	ruff check .
	lint-imports
	mypy

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install $(PIP_FLAGS) --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/bin/pip
	.venv/bin/pip install $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
