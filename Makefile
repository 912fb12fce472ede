PYTHON ?= python3
VLLM_ENV ?= .venv-vllm
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
# PostgreSQL does not run as root, so this is outside any home folder.
SERVICES_ENV ?= $(or $(TMPDIR),/tmp)/coa-services-$(shell id -u)
BIN := .venv/bin
# Compiling is left to the first import. With this set, as in many images, every process repeats it.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint infra/constraints.txt
# uv reads none of pip's settings. Left to itself, it takes the build of torch that suits the machine.
UV_TORCH := $(if $(PIP_FIND_LINKS),$(addprefix --find-links=,$(PIP_FIND_LINKS)),--torch-backend=auto)
UV := $(BIN)/uv pip install --quiet --python .venv --constraint infra/constraints.txt $(UV_TORCH)
# Most tests wait on imports and small operations, where a second thread gains nothing.
# Their tolerances are those of float32 on a CPU, so they are shown no GPU.
TWO_WORKERS := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# DVC's account of its own files is left out. Its errors and all progress bars go to stderr.
CHATTER := ^$$|^> exec |^(Generating|Updating) lock file|^Running stage|^Stage .* skipping|^To (track|enable)|^\s+(git add|dvc config) |^Use .dvc push
repro = bash -o pipefail -c '$(BIN)/dvc repro $(1) | sed --unbuffered -E "/$(CHATTER)/d"'

.PHONY: run install test test-fast test-gpu test-vllm test-services test-ui lint bench ui

run: .venv/.runnable
	@$(BIN)/coa check
	@$(call repro,sft)
	-$(BIN)/coa ask --model sft "A bakery packs 48 loaves a day. How many does it pack in 7 days?"
	@$(call repro)

ui: .venv/.runnable
	$(BIN)/python -m flows.ui $(if $(CRON),--cron "$(CRON)")

install: .venv/.installed

# A run needs none of the tools for tests, lint and benchmarks. Behind a mirror, only pip may work.
.venv/.runnable: pyproject.toml infra/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) uv
	$(UV) --editable . || $(PIP) --editable .
	touch $@

.venv/.installed: pyproject.toml infra/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@ .venv/.runnable

test: install
	$(TWO_WORKERS)

test-fast: install
	$(TWO_WORKERS) -m 'not (slow or vllm or services or ui)'

# It needs only torch, transformers, peft and accelerate, so it installs nothing.
test-gpu:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) -m tests.gpu

test-vllm: install
	test -n "$(COA_VLLM_PYTHON)" || bash infra/vllm-cpu-env.sh $(VLLM_ENV)
	VLLM_CPU_KVCACHE_SPACE=2 VLLM_CPU_OMP_THREADS_BIND=0-1 \
	COA_VLLM_PYTHON=$(or $(COA_VLLM_PYTHON),$(abspath $(VLLM_ENV))/bin/python) $(BIN)/pytest -m vllm

test-services: install
	bash infra/services-env.sh $(SERVICES_ENV)
	$(PIP) --editable '.[services]' dockerfile-parse kubernetes-validate prefect-kubernetes
	COA_SERVICES=$(SERVICES_ENV) $(BIN)/pytest -m services

test-ui: install
	$(BIN)/pytest -m ui

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	for name in rl_step rl_step_short sft decode; do $(BIN)/python -m benchmarks $$name || exit; done
