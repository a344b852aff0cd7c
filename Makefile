PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint docs check-servers check-vllm

install: .venv/.dev

demo: .venv/.local
	$(BIN)/evenhand demo

test: .venv/.dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/python docs/reference/generate.py

check-servers: .venv/.dev
	tests/servers/check-servers.sh

check-vllm:
	PYTHON=$(PYTHON) tests/servers/check-vllm.sh

.venv/.local: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable ".[local]"
	$(BIN)/python -m compileall -q core attacks budgets judges plugins targets
	touch $@

.venv/.dev: .venv/.local
	$(PIP) --editable ".[local,ray,datasets,agentdojo,mcp,dev]"
	touch $@
