# Each target sets up the environment that it needs. `make test PYTHON=python3.13 VENV=.venv313` picks another.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= .venv-lowest
DEEP ?= .venv-deep
QUICK := -q -n 2 --dist loadfile -m "not slow and not deep"

.PHONY: demo test test-lowest test-slow test-deep lint bench

demo: $(VENV)/.has-dashboard
	$(BIN)/texstore demo

test: $(VENV)/.has-dev
	$(BIN)/pytest $(QUICK)

# The quick tests on the oldest versions that pyproject.toml allows. The bytecode is compiled as pip does it.
test-lowest: $(VENV)/.has-uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --compile-bytecode --editable '.[deploy,test]'
	$(LOWEST)/bin/pytest $(QUICK)

test-slow: $(VENV)/.has-dev $(VENV)/.has-browser $(VENV)/.has-bench
	$(BIN)/pytest -q -rs -m slow

# torch takes gigabytes, so it has an environment of its own. The tests download ResNet-18 once.
test-deep: $(DEEP)/.has-torch
	$(DEEP)/bin/pytest -q -m deep tests/networks tests/jobs/test_team.py tests/test_docs.py

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The topic `networks` runs in the environment that has torch.
WITH_TORCH := $(if $(TOPICS),$(filter networks,$(TOPICS)),networks)
WITHOUT_TORCH := $(if $(TOPICS),$(filter-out networks,$(TOPICS)),all)
bench: $(VENV)/.has-dev $(VENV)/.has-bench $(if $(WITH_TORCH),$(DEEP)/.has-torch)
	$(if $(WITHOUT_TORCH),$(BIN)/python -m benchmarks $(filter-out networks,$(TOPICS)))
	$(if $(WITH_TORCH),$(DEEP)/bin/python -m benchmarks networks)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(None if sys.version_info >= (3, 11) else "texstore needs Python 3.11 or newer")'
	$(PYTHON) -m venv $(VENV)

$(DEEP)/.has-torch: pyproject.toml
	$(PYTHON) -m venv $(DEEP)
	$(DEEP)/bin/python -m pip install --quiet --editable '.[deep,test]'
	touch $@

$(VENV)/.has-uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
