VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet

.PHONY: install reproduce test test-all lint
install: $(VENV)/.installed

reproduce: $(VENV)/.installed
	$(BIN)/hindsight reproduce gridworld

test: $(VENV)/.tools
	$(BIN)/pytest --numprocesses=2 --dist=worksteal -m "not slow"

test-all: $(VENV)/.tools
	TEST_USUAL_EMITTERS=1 $(BIN)/pytest --numprocesses=2 --dist=worksteal

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/.created: pyproject.toml
	@$(PYTHON) -V 2>&1 | grep -qF "Python $(VERSION)." || { echo "Python $(VERSION) is needed. Name it, as in: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)
	touch $@

$(VENV)/.installed: $(VENV)/.created
	$(INSTALL) --editable .
	touch $@

$(VENV)/.tools: $(VENV)/.created
	$(INSTALL) --editable '.[test,lint]'
	touch $@ $(VENV)/.installed
