PYTHON ?= python3
BIN := .venv/bin
EXAMPLE := examples/crontab
FLOORS := .tools/floors

# The tests start hundreds of Pythons, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run lint quick test soak pods bench floors manifests docs kubernetes-versions alerts

run: .venv/.installed
	@$(BIN)/crdbridge dev $(EXAMPLE)/converters.py -- sh -ec '\
		printf "\n# The object, written at v1alpha1\n"; cat $(EXAMPLE)/crontab.yaml; \
		printf "\n"; set -x; \
		kubectl create -f $(EXAMPLE)/crontab.yaml; \
		kubectl get crontabs.v1.example.com backup -o yaml'
	@printf '\nEverything has stopped. To keep a cluster running while you edit the converters:\n\n'
	@printf '    $(BIN)/crdbridge dev $(EXAMPLE)/converters.py\n\n'

lint: .venv/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

quick: lint
	$(BIN)/pytest -n 2 --dist worksteal --quick

# Files start in the order that tests/conftest.py gives them.
test: lint
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

soak: .venv/.installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m soak
	ROTATIONS=50 $(BIN)/pytest -s tests/e2e/test_rotation.py
	HISTORIES=10000 $(BIN)/pytest -s tests/e2e/test_histories.py -k refused_with_the_cause
	SCHEDULES=20000 $(BIN)/pytest tests/certs
	SCHEDULES=2000 $(BIN)/pytest tests/lifecycle/test_simulation.py
	MUTANTS=1000 $(BIN)/pytest tests/safety/test_view_mutants.py
	OBJECTS=10000 $(BIN)/pytest -s tests/e2e/test_upgrades.py -k migration

# Tests at the lowest versions that pyproject.toml allows. Some have wheels only for the lowest Python,
# so name that: make floors PYTHON=python3.11. ARGS are pytest's.
floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(FLOORS)/bin/uv pip install --python $(FLOORS) --resolution lowest-direct -e '.[dev]' 'pytest-xdist>=3.6'
	$(FLOORS)/bin/pytest $(or $(ARGS),-n 2 --dist worksteal --quick)

# Each test starts where the one before it ended, so the first failure stops them.
pods: .venv/.installed
	$(BIN)/pytest -x -s -v --tb=short tests/pods

# The main end-to-end tests on the oldest Kubernetes that the chart allows, and on one between.
kubernetes-versions: .venv/.installed
	for version in 1.23 1.29; do \
		KUBERNETES=$$version $(BIN)/pytest -n 2 --dist loadfile $(patsubst %,tests/e2e/test_%.py,rotation rollouts upgrades attached_crd) || exit; \
	done

# Debian has promtool in its package `promtool`, or before Debian 13 in `prometheus`.
alerts: .venv/.installed
	promtool --version
	$(BIN)/pytest tests/chart/test_alerts.py

# After a change to the chart. The kustomize base and the OLM bundle are made from this rendering.
manifests: .venv/.installed
	$(BIN)/python -m tests.chart.rendered

# After a change to a command, a finding or the chart's values.
docs: .venv/.installed
	$(BIN)/python -m tests.docs.reference

bench: .venv/.installed
	$(BIN)/python -m bench $(ARGS)

.venv/.installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("crdbridge needs Python 3.11 or later. Name one: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --disable-pip-version-check -r requirements.txt -e '.[dev]'
	@touch $@
