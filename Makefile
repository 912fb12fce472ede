PYTHON ?= python3
VLLM_ENV ?= .venv-vllm
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
BIN := .venv/bin

.PHONY: run install test test-fast test-vllm lint bench

run: install
	@$(BIN)/coa check
	$(BIN)/dvc repro

install: .venv/.installed

.venv/.installed: pyproject.toml infra/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint infra/constraints.txt --editable '.[dev]'
	touch $@

test: install
	$(BIN)/pytest

test-fast: install
	$(BIN)/pytest -m 'not slow and not vllm'

test-vllm: install
	test -n "$(COA_VLLM_PYTHON)" || bash infra/vllm-cpu-env.sh $(VLLM_ENV)
	COA_VLLM_PYTHON=$(or $(COA_VLLM_PYTHON),$(abspath $(VLLM_ENV))/bin/python) $(BIN)/pytest -m vllm

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	for name in rl_step rl_step_short sft decode; do $(BIN)/python -m benchmarks $$name || exit; done
