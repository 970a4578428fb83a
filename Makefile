PYTHON ?= python3
BIN := .venv/bin
LINKS := $(addprefix src/spooflens/,app core data_catalog explain)

.PHONY: run test test-unit test-firefox lint bench

run: .venv/installed $(LINKS)
	$(BIN)/spooflens serve

test: .venv/installed-dev
	$(BIN)/python -m tests.helpers.browsers
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

test-unit: .venv/installed-dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 tests/unit

# Later releases of Playwright send Firefox a command that it lacks. Its made-up camera shows no face.
test-firefox: .venv/installed-dev
	$(BIN)/pip install --quiet --upgrade --target .venv/firefox-driver 'playwright==1.60.*'
	PYTHONPATH=.venv/firefox-driver $(BIN)/pytest tests/e2e --firefox -k 'not webcam and not recorder' $(OPTIONS)

bench: .venv/installed
	$(BIN)/python -m benchmarks.timing.speed $(PICTURES)

lint: .venv/installed-dev $(LINKS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=src $(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -c constraints.txt -r requirements.txt
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

# Editors, mypy and import-linter do not follow the package-dir mapping in pyproject.toml.
$(LINKS):
	ln -s ../../$(@F) $@
