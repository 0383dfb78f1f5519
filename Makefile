PYTHON ?= python3
BIN := .venv/bin

# The extra for the GPU that this machine has, if any. Drivers before 580 need CUDA 12, and so do
# GPUs before Turing (7.5).
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -Eom1 '^[0-9]+')
OLD := $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep -Em1 '^([1-6]\.|7\.[0-2])')
GPU ?= $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && [ -z '$(OLD)' ] && echo cuda || echo cuda12),$(if $(wildcard /dev/kfd),hip))
# The tests compile every kernel, so without an NVIDIA GPU they take its compiler alone.
COMPILER := $(if $(filter cuda%,$(GPU)),,$(if $(filter Linux,$(shell uname -s)),nvrtc))

# They compile the recorder's shim too. Its wheels are CUDA 13's, for x86-64.
RECORD := $(if $(filter cuda12,$(GPU)),,$(if $(filter Linux-x86_64,$(shell uname -s)-$(shell uname -m)),record))

comma := ,
extras = $(if $(strip $1),[$(subst $() ,$(comma),$(strip $1))])

.PHONY: run test lint docs

run: .venv/.run-$(GPU)
	@$(BIN)/workbench $(ARGS)

test: .venv/.dev-$(GPU)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.dev-$(GPU)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.run-$(GPU)
	$(BIN)/workbench ops --markdown > docs/operations.md

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run-$(GPU): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.$(call extras,$(GPU) $(if $(filter cuda,$(GPU)),$(RECORD)))'
	@touch $@

.venv/.dev-$(GPU): pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.$(call extras,dev $(GPU) $(COMPILER) $(RECORD))'
	@touch $@
