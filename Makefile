PYTHON ?= python3
VENV ?= .venv
DATA ?= $(or $(PICCA_DATA),data)
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.DEFAULT_GOAL := help
.PHONY: help install demo bench bench-scale study test lint format

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9_%-]+:.*## / {printf "  %-22s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

install: $(INSTALLED) ## Set up .venv with the tested versions

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch $@

demo: $(INSTALLED) ## Learn three small tasks on a CPU; ARGS='method=finetune' changes the run
	$(BIN)/python train.py experiment=demo $(ARGS)

bench: $(INSTALLED) ## Time picca beside ordinary open_clip and peft code
	$(BIN)/python -m benchmarks.speed.run $(ARGS)

bench-scale: $(INSTALLED) ## Measure time and memory at one and ten times a usual data size
	$(BIN)/python -m benchmarks.scale $(ARGS)

study: $(INSTALLED) ## Compare the methods on the mini experiments, in a few hours; restartable
	$(BIN)/python -m benchmarks.study.run $(DATA) $(ARGS)

test: $(INSTALLED) ## Run the tests; they need no GPU, weights or data
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: $(INSTALLED) ## Check style and types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED) ## Format the code
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
