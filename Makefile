PYTHON ?= python3
BIN := .venv/bin
PACKAGES := common $(patsubst %/train.py,%,$(wildcard */train.py))

.PHONY: install demo test test-slow test-device lint bench

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python wdsr/train.py --output runs/demo --resume

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 25 -m 'not slow'

test-slow: install
	$(BIN)/pytest --durations 10 -m slow

# With the Python that is active, which has the MindSpore that your card needs.
DEVICE ?= CPU
test-device:
	MSZOO_TEST_DEVICE=$(DEVICE) $(PYTHON) -m pytest -m 'not slow' tests/common/test_optim.py tests/common/test_resnet.py \
		$(wildcard tests/*/test_network.py) tests/test_demos.py

bench: install
	$(BIN)/pip install --quiet --editable '.[torch]'
	$(BIN)/python -m benchmarks.speed $(OPTIONS)

# mypy needs the tree under the name that it is imported by.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typing && mkdir -p build/typing/mszoo
	ln -s $(addprefix ../../../,$(PACKAGES)) build/typing/mszoo/
	$(BIN)/mypy $(addprefix -p mszoo.,$(PACKAGES)) -p benchmarks
