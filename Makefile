PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/.run
	$(BIN)/hf-grounding ground src/hf_grounding/samples/coffee.jpg "the spoon" "the cup" "a dog" --output boxed.png

test: .venv/.test
	$(BIN)/python -m pytest

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.run: setup.py | $(BIN)/python
	$(BIN)/python -m pip install -e .
	touch $@

.venv/.test: setup.py | $(BIN)/python
	$(BIN)/python -m pip install -e ".[test]"
	touch $@
