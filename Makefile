PYTHON ?= python3
VENV := .venv
READY := $(VENV)/.installed
PYTEST := $(VENV)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)

.PHONY: run test drills soak lint stamp setup

run: $(READY)
	@git rev-parse --git-dir >/dev/null 2>&1 || $(VENV)/bin/dvc config --local core.no_scm true
	$(VENV)/bin/dvc repro
	@cat results/plot/summary.txt
	@echo "Open results/plot/report.html in a browser."

test: $(READY)
	$(PYTEST) -m "not drill and not soak"

drills: $(READY)
	$(PYTEST) -m "drill and not soak"

soak: $(READY)
	$(PYTEST) -m soak

lint: $(READY)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/python -m benchmarks.stamp --check

stamp: $(READY)
	$(VENV)/bin/python -m benchmarks.stamp $(if $(NEW),--new "$(NEW)")

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(VENV)/bin/python -m pip install --quiet --no-deps id-marl-eval==0.0.4  # for one test; it pins a pandas of 2022
	touch $@
