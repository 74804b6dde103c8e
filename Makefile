PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
# PyPI's torch for Linux is a CUDA build of several gigabytes, and is used if this index cannot be reached.
# For a GPU: TORCH_INDEX=https://pypi.org/simple
TORCH_INDEX ?= https://download.pytorch.org/whl/cpu

DATA ?= ../data
# This release of Home Assistant needs Python 3.14.2 or later.
HA_PYTHON ?= $(PYTHON)
HA_VERSION ?= 2026.12.4
HA_VENV ?= build/home-assistant-$(HA_VERSION)

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: demo install test test-compose test-home-assistant test-network bench bench-accuracy bench-forecasts bench-privacy starter vendor lint format proto check-aarch64 constraints

demo: $(VENV)/.installed
	@exec $(BIN)/wattfed up --dir .demo $(ARGS)

install: $(VENV)/.installed

# Three workers keep two cores busy, since many tests wait for other processes.
test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

test-compose: $(VENV)/.installed-dev
	$(BIN)/pytest -m compose $(ARGS)

test-home-assistant: $(VENV)/.installed-dev $(HA_VENV)/.installed
	HOME_ASSISTANT_PYTHON=$(abspath $(HA_VENV))/bin/python $(BIN)/pytest -m home_assistant $(ARGS)

# As root. Both ends are in network namespaces of their own, so the machine's network is not touched.
test-network: $(VENV)/.installed-dev
	unshare --net $(BIN)/pytest -m network $(ARGS)

# DATA holds the folders rbsa and sgsc: see docs/accuracy.md.
bench: $(VENV)/.installed-dev build/flower/.installed
	$(BIN)/python -m benchmarks.speed $(DATA) --flower build/flower/bin/python $(ARGS)

bench-accuracy: $(VENV)/.installed
	$(BIN)/python -m benchmarks.accuracy $(DATA) $(ARGS)

bench-forecasts: $(VENV)/.installed
	$(BIN)/python -m benchmarks.forecasts $(DATA) $(ARGS)

bench-privacy: $(VENV)/.installed
	$(BIN)/python -m benchmarks.privacy $(DATA) $(ARGS)

starter: $(VENV)/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.starter $(DATA) $(ARGS)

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
		proto/wattfed/contracts/v2/coordinator.proto

# Fetches the web page's libraries again, at the versions in its package.json. It needs npm.
vendor: PAGE := dashboard_api/wattfed_api/page/vendor
vendor:
	mkdir -p build/npm && cp $(PAGE)/package.json build/npm/
	cd build/npm && npm install --ignore-scripts --no-package-lock --no-audit --no-fund
	cd build/npm/node_modules && for file in chart.js/LICENSE.md chart.js/dist/chart.umd.min.js \
		htm/LICENSE htm/dist/htm.mjs preact/LICENSE preact/dist/preact.mjs preact/hooks/dist/hooks.mjs \
		$(addprefix swagger-ui-dist/,LICENSE NOTICE swagger-ui.css swagger-ui-bundle.js swagger-ui-bundle.js.LICENSE.txt); \
		do install -D -m 644 $$file $(CURDIR)/$(PAGE)/$${file%%/*}/$${file##*/}; done
	sed -i 's|from"preact"|from "./preact.mjs"|' $(PAGE)/preact/hooks.mjs

# Fails unless every pin has a wheel for a 64-bit Raspberry Pi on Debian 12.
check-aarch64: $(VENV)/.installed
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --python-version 3.14 --dest build/aarch64 \
		$(foreach glibc,2014 _2_17 _2_24 _2_26 _2_27 _2_28 _2_34 _2_36,--platform manylinux$(glibc)_aarch64) \
		--requirement constraints.txt

# Pins what is installed in the virtual environment, except CUDA's packages, which torch pins itself.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | sed -E 's/\+cpu$$//; /^(nvidia-|cuda-|triton=)/d' > constraints.txt

$(HA_VENV)/.installed:
	$(HA_PYTHON) -m venv $(HA_VENV)
	$(HA_VENV)/bin/python -m pip install --quiet homeassistant==$(HA_VERSION)
	@touch $@

# Apart, since Flower's pins conflict with ours.
build/flower/.installed:
	$(PYTHON) -m venv build/flower
	build/flower/bin/pip install --quiet flwr==1.42.0
	@touch $@

$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --no-deps --retries 1 --extra-index-url $(TORCH_INDEX) torch
	@touch $@

$(VENV)/.installed: $(VENV)/.torch pyproject.toml constraints.txt
	$(PIP) --editable .
	@touch $@

$(VENV)/.installed-dev: $(VENV)/.torch pyproject.toml constraints.txt
	$(PIP) --editable '.[dev]'
	@touch $@ $(VENV)/.installed
