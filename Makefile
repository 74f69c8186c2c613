PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-brokers test-clocks test-containers test-destinations test-operator test-slow lint bench clean

demo: $(VENV)/.all
	$(BIN)/hushwire demo $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist worksteal -m "not brokers and not clocks and not containers and not destinations and not operator and not slow" $(ARGS)

test-brokers: $(VENV)/.dev
	$(BIN)/pytest -n 2 -m brokers $(ARGS)

test-clocks: $(VENV)/.dev
	$(BIN)/pytest -m clocks $(ARGS)

test-containers: $(VENV)/.dev
	$(BIN)/pytest -m containers $(ARGS)

test-destinations: $(VENV)/.dev
	$(BIN)/pytest -m destinations $(ARGS)

test-operator: $(VENV)/.dev
	$(BIN)/pytest -m operator -rP $(ARGS)

test-slow: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist worksteal -m slow $(ARGS)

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
