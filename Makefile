PYTHON ?= python3
# On an Ascend node, MindSpore must match CANN: make install MINDSPORE=2.7.2
ASCEND_SIGNS := $(wildcard /dev/davinci[0-9]* /usr/local/Ascend)$(ASCEND_HOME_PATH)$(ASCEND_OPP_PATH)
EXTRAS := dev$(if $(ASCEND_SIGNS),$(shell echo ,)ascend)
BIN := .venv/bin
# As pyproject.toml lists them, so that a copy of a model in the clone is left alone.
PACKAGES := $(shell sed -n 's/^    "mszoo\.\([a-z_]*\)",$$/\1/p' pyproject.toml)
PYTEST := $(BIN)/pytest --numprocesses 2 --no-loadscope-reorder --durations 20

.PHONY: install demo test test-slow test-long test-device check-compilers lint api bench sanitize

install: .venv/installed build/typing/mszoo

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]' $(if $(MINDSPORE),mindspore==$(MINDSPORE))
	touch $@

# Editors and mypy need the tree under the name that it is imported by.
build/typing/mszoo: pyproject.toml
	rm -rf $@ && mkdir -p $@
	ln -s $(addprefix ../../../,$(PACKAGES)) $@/

demo: install
	$(BIN)/python wdsr/train.py --output runs/demo --resume

# CI adds the slow tests with MARKS='not long', in one call so that they share their fixtures.
MARKS ?= not slow and not long
test: install
	$(PYTEST) --dist loadfile -m '$(MARKS)'

test-slow: install
	$(PYTEST) --dist loadfile -m 'slow and not long'

test-long: install
	$(PYTEST) -m long

# Two compiled steps of each model on the device against the CPU's, in both precisions.
DEVICE ?= CPU
test-device: install
	$(BIN)/mszoo doctor --train --device_target $(DEVICE)
	$(BIN)/mszoo doctor --train --device_target $(DEVICE) --amp_level O2

bench: install
	$(BIN)/pip install --quiet --editable '.[torch]'
	$(BIN)/python -m benchmarks.speed $(OPTIONS)
	$(BIN)/python -m benchmarks.inference $(INFERENCE_OPTIONS)

# The sanitizer's own library must be loaded before Python's. Without conftest.py, nothing imports MindSpore.
sanitize: install
	CXX='c++ -fsanitize=address,undefined -fno-sanitize-recover=all' LD_PRELOAD=$$(c++ -print-file-name=libasan.so) \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/pytest --noconftest --capture no tests/toolkit/test_native_widths.py

# Ubuntu 22.04 has GCC 11, and most Ascend servers are aarch64. Every template is instantiated, but no code is generated.
check-compilers:
	g++-11 -std=c++17 -fsyntax-only -march=sapphirerapids toolkit/kernels/operators.cc
	g++-11 -std=c++17 -fsyntax-only -march=haswell toolkit/kernels/operators.cc
	aarch64-linux-gnu-g++ -std=c++17 -fsyntax-only toolkit/kernels/operators.cc

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(addprefix -p mszoo.,$(PACKAGES)) -p benchmarks

api: install
	$(BIN)/python docs/make_api.py
