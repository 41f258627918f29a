PYTHON ?= python3
BIN := .venv/bin
PACKAGES := features flows lexicon_builder models tasks warehouse

.PHONY: install demo test lint docs constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@# mypy and editors cannot follow the import hook of an editable install, so they get a link.
	mkdir -p .venv/typed && ln -sfn ../.. .venv/typed/uncloak
	touch $@

demo: install
	$(BIN)/uncloak demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/typed $(BIN)/mypy $(PACKAGES:%=-p uncloak.%)
	PYTHONPATH=.venv/typed $(BIN)/lint-imports --no-logo

docs: install
	$(BIN)/python -m uncloak.warehouse.data_dictionary > docs/data-dictionary.md

constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt
