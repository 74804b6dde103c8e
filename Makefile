PYTHON ?= python3
VENV ?= .venv
# PyPI's torch for Linux is a CUDA build of several gigabytes. For a GPU: TORCH_INDEX=https://pypi.org/simple
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

DATA ?= ../data

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo install test test-compose test-network bench-accuracy bench-forecasts starter lint format proto check-aarch64 constraints

demo: $(VENV)/.installed
	@exec $(BIN)/wattfed up --dir .demo $(ARGS)

install: $(VENV)/.installed

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

test-compose: $(VENV)/.installed-dev
	$(BIN)/pytest -m compose $(ARGS)

# As root. Both ends are in network namespaces of their own, so the machine's network is not touched.
test-network: $(VENV)/.installed-dev
	unshare --net $(BIN)/pytest -m network $(ARGS)

# DATA holds the folders rbsa, sgsc and mixed: see docs/accuracy.md.
bench-accuracy: $(VENV)/.installed
	$(BIN)/python -m benchmarks.accuracy $(DATA)/rbsa $(ARGS)

bench-forecasts: $(VENV)/.installed
	$(BIN)/python -m benchmarks.forecasts $(DATA) $(ARGS)

starter: $(VENV)/.installed
	$(BIN)/python -m benchmarks.starter $(DATA)/rbsa

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

proto: $(VENV)/.installed-dev
	$(BIN)/python -m grpc_tools.protoc --proto_path=proto \
		--plugin=$(BIN)/protoc-gen-mypy --plugin=$(BIN)/protoc-gen-mypy_grpc \
		--python_out=core --grpc_python_out=core --mypy_out=core --mypy_grpc_out=core \
		proto/wattfed/rpc/v1/coordinator.proto

# Fails unless every pin has a wheel for a 64-bit Raspberry Pi on Debian 12.
check-aarch64: $(VENV)/.installed
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 --dest build/aarch64 \
		$(foreach glibc,2014 _2_17 _2_24 _2_26 _2_27 _2_28 _2_34 _2_36,--platform manylinux$(glibc)_aarch64) \
		--requirement constraints.txt

# Pins what is installed in the virtual environment.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --no-deps --retries 1 --index-url $(TORCH_INDEX) torch
	@touch $@

$(VENV)/.installed: $(VENV)/.torch pyproject.toml constraints.txt
	$(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.torch pyproject.toml constraints.txt
	$(PIP) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
