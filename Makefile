PYTHON ?= python3
BIN := .venv/bin
SEED ?= 1000
SCENARIOS ?= 2000
SEEDS ?= 5
WORKERS ?= auto

.PHONY: demo test lint format fuzz faults netbox bench

demo: .venv/.installed
	$(BIN)/kubenear plan -f examples/cluster.yaml -f examples/near-a-rack.yaml --matrix examples/matrix/matrix.json
	@echo
	$(BIN)/kubenear explain quotes-0 -f examples/cluster.yaml -f examples/near-a-rack.yaml --matrix examples/matrix/matrix.json

# Each worker starts a control plane, hence the cap. A few tests take most of the time, so an idle worker steals.
test: .venv/.developing
	$(BIN)/pytest --numprocesses=$(WORKERS) --maxprocesses=4 --dist=worksteal

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.developing
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

fuzz: .venv/.developing
	$(BIN)/python -m tests.support.differential $(SEED) $(SCENARIOS) build/disagreements

faults: .venv/.developing
	$(BIN)/python -m tests.support.faults $(SEED) $(SEEDS)

netbox: .venv/.developing
	KUBENEAR_REAL_NETBOX=1 $(BIN)/pytest tests/importers/test_netbox.py

bench: .venv/.developing
	$(BIN)/python -m benchmarks.busy
	$(BIN)/python -m benchmarks.changes
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.large_group
	$(BIN)/python -m benchmarks.outage
	$(BIN)/python -m benchmarks.live race
	$(BIN)/python -m benchmarks.live churn

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kubenear needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@$(BIN)/python -m compileall -q src
	@touch $@

.venv/.developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@$(BIN)/python -m compileall -q src
	@touch $@ .venv/.installed
