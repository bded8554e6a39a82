# The first Python 3.11 or newer on the PATH; or choose one with `make PYTHON=...`.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check
INSTALL := $(BIN)/python $(PIP_INSTALL) --constraint constraints.txt --editable

.PHONY: help demo test lint up down bench soak

help:
	@echo "make demo    forecast a simulated market; needs only Python"
	@echo "make test    set up everything, real servers included, and run the tests"
	@echo "make lint    check style, types and the direction of imports"
	@echo "make up      start Kafka, Redis and Prometheus on loopback"
	@echo "make down    stop them, keeping their data in .stack"
	@echo "make bench   measure driftline beside its peers"
	@echo "make soak    strike the service with 100 faults on real servers, and check that nothing changed"
	@echo "ARGS=... passes options to demo, test, up, bench and soak"

demo: .venv/.runtime
	@$(BIN)/driftline demo $(ARGS)

test: .venv/.dev
	@$(BIN)/python -m deploy.stack install || echo "Going on: tests that need a missing server will say so."
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

up down: .venv/.created
	@$(BIN)/python -m deploy.stack $@ $(ARGS)

bench: .venv/.bench .venv/peers/.installed
	$(BIN)/python -m deploy.stack install
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m deploy.stack install
	$(BIN)/python -m tests.servers.soak $(ARGS)

.venv/.created:
	@test -n "$(PYTHON)" || { echo "driftline needs Python 3.11 or newer, and none is on the PATH." >&2; exit 2; }
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.runtime: .venv/.created pyproject.toml constraints.txt
	@echo "Installing driftline into .venv; the first time takes about a minute."
	@$(INSTALL) .
	@touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.created pyproject.toml constraints.txt
	$(INSTALL) '.[$*]'
	@touch $@ .venv/.runtime

# Quix Streams needs older libraries than ours, so it has an environment of its own.
.venv/peers/.installed: .venv/.created benchmarks/peers/requirements.txt
	$(BIN)/python -m venv .venv/peers
	.venv/peers/bin/python $(PIP_INSTALL) --requirement benchmarks/peers/requirements.txt
	@touch $@
