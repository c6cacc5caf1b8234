# Each target sets up what it needs in .venv: with uv if it is there, otherwise with venv and pip.
VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3
EXTRAS := anthropic,cluster,google,ollama,otel,dev

ifneq ($(shell command -v uv),)
CREATE := uv venv --quiet --seed --python '>=3.11' $(VENV)
INSTALL := uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt
else
CREATE := $(PYTHON) -m venv $(VENV)
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
endif

.PHONY: install serve serve-local test test-real-model check constraints

install: $(VENV)/installed

serve: install
	$(BIN)/sika serve $(ARGS)

serve-local: $(VENV)/installed-local
	$(BIN)/sika serve --local-model $(MODEL) $(ARGS)

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

test-real-model: $(VENV)/installed-local
	$(BIN)/pytest -m real_model --capture no

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that pyproject.toml allows. Needs uv.
constraints:
	uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra=,$(shell echo $(EXTRAS) | tr , ' ')) pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(CREATE)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Sika and its dependencies in $(VENV) ..."
	$(INSTALL) --editable '.[$(EXTRAS)]'
	@touch $@

$(VENV)/installed-local: $(VENV)/installed
	@echo "Installing PyTorch and Transformers, which is a large download ..."
	$(INSTALL) --editable '.[local]'
	@touch $@
