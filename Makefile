# Each target sets up what it needs in .venv, with uv. Where there is none, pip fetches it.
VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3
SERVING := anthropic,cluster,google,ocr,ollama,sandbox,search,feishu,slack,telegram,otel
EXTRAS := $(SERVING),dev

ifneq ($(shell command -v uv),)
UV := uv
CREATE := uv venv --quiet --seed --python '>=3.11' $(VENV)
else
UV := $(BIN)/uv
CREATE := $(PYTHON) -m venv $(VENV) && { $(BIN)/python -m pip install --quiet uv || true; }
endif

# uv does not read pip's settings, so it is told of a mirror. If it cannot do the job all the same, pip does.
MIRROR = $${UV_DEFAULT_INDEX:-$${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}}
install_with = mirror="$(MIRROR)"; \
	$(UV) pip install $${mirror:+--default-index "$$mirror"} $(2) --python $(BIN)/python \
		--constraint constraints.txt --editable '.[$(1)]' \
	|| $(BIN)/python -m pip install --constraint constraints.txt --editable '.[$(1)]'

# The web app is built where there is a Node.js that can do it. Without one, the API works all the same.
HAS_NODE := $(shell node web/has-node.js 2>/dev/null && command -v npm)
NPM := npm --prefix web --silent
WEB_APP := src/sika/static/index.html
WEB_PACKAGES := web/node_modules/.package-lock.json
OPENAPI := $(VENV)/openapi.json

PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

.PHONY: install web api-types openapi check-web serve serve-local eval bench check constraints
.PHONY: test test-web test-slow test-e2e test-install test-all test-chaos test-fuzz test-real-model

install: $(VENV)/installed web

ifneq ($(HAS_NODE),)
web: $(WEB_APP)

api-types: $(WEB_PACKAGES) openapi
	$(NPM) run api-types -- $(OPENAPI)

check-web: $(WEB_PACKAGES) openapi
	$(NPM) run api-types:check -- $(OPENAPI)
	$(NPM) run check

test-web: $(WEB_PACKAGES)
	$(NPM) test
else
web api-types check-web test-web:
	@echo "Node.js 20.19 or newer was not found, so the web app is left out."
endif

openapi: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python -c 'import json, support.interface as i; print(json.dumps(i.openapi()))' > $(OPENAPI)

serve:
	@$(MAKE) --no-print-directory --silent --jobs 2 $(VENV)/installed-serving web
	$(BIN)/sika serve $(ARGS)

serve-local: $(VENV)/installed-local web
	$(BIN)/sika serve --local-model $(MODEL) $(ARGS)

test: install test-web
	$(PYTEST) --ignore tests/e2e -m 'not slow' $(ARGS)

test-slow: install
	$(PYTEST) --ignore tests/e2e -m slow $(ARGS)

test-e2e: install
	$(PYTEST) --override-ini testpaths=tests/e2e $(ARGS)

test-install: $(VENV)/installed
	$(BIN)/pytest -m install tests/e2e/test_install.py $(ARGS)

test-all: test test-slow test-e2e test-install

test-chaos: $(VENV)/installed
	CHAOS_RUNS=1000 CHAOS_KILLS=30 CHAOS_RESTARTS=10 $(BIN)/pytest tests/e2e/test_chaos.py --capture no $(ARGS)

test-fuzz: $(VENV)/installed
	FUZZ_DEPTH=15 $(BIN)/pytest tests/integration/test_schemathesis.py --capture no $(ARGS)

test-real-model: $(VENV)/installed $(VENV)/installed-local
	$(BIN)/pytest -m real_model --capture no

eval: $(VENV)/installed
	PYTHONPATH=tests $(BIN)/python evals/run.py $(ARGS)

bench: $(VENV)/installed
	PATH="$$PATH:$(CURDIR)/$(BIN)" PYTHONPATH=tests $(BIN)/python benchmarks/compare.py $(ARGS)
	$(if $(ARGS),,PYTHONPATH=tests $(BIN)/python benchmarks/first_start.py)

check: $(VENV)/installed check-web
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that pyproject.toml allows.
constraints:
	$(UV) pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		$(addprefix --extra=,$(shell echo $(EXTRAS) | tr , ' ')) pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(CREATE)

# The libraries are compiled in the background, for the sandbox, which can only read them.
$(VENV)/installed-serving: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Sika in $(VENV) ..."
	@$(call install_with,$(SERVING))
	@nice -n 19 $(BIN)/python -m compileall -qq $(VENV)/lib >/dev/null 2>&1 &
	@touch $@

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Sika and its test tools in $(VENV) ..."
	@$(call install_with,$(EXTRAS),--quiet --compile-bytecode)
	@touch $@ $(VENV)/installed-serving

$(VENV)/installed-local: $(VENV)/installed-serving
	@echo "Installing PyTorch and Transformers, which is a large download ..."
	@$(call install_with,local)
	@touch $@

$(WEB_PACKAGES): web/package-lock.json
	@echo "Installing the web app's packages ..."
	$(NPM) ci --include=dev

# Folders are listed too, so that removing a file counts as a change.
$(WEB_APP): $(WEB_PACKAGES) web/index.html web/vite.config.ts $(shell find web/src)
	@echo "Building the web app ..."
	$(NPM) run build
