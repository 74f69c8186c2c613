PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-containers lint bench clean

demo: $(VENV)/.all
	$(BIN)/hushwire demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist worksteal -m "not containers" $(ARGS)

test-containers: $(VENV)/.dev
	$(BIN)/pytest -m containers $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) dist

# One stamp for each extra, so that the demo does not wait for the test tools.
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
