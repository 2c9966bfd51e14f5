# A thin front for CMake, which owns the build itself.

PYTHON ?= python3
JOBS ?= $(shell nproc)
HEAPTIDE_PYTHONS ?= $(HOME)/.cache/heaptide/pythons
# The published figures are for CPython 3.13.
BENCH_PYTHON ?= $(firstword $(wildcard $(HEAPTIDE_PYTHONS)/3.13/bin/python) $(PYTHON))
PYTEST_ARGS ?=
BENCH_ARGS ?=
LEAK_BED_ARGS ?=

CONFIGURE = cmake -S . -B build -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
	-DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF >/dev/null
# Replacing MAKEFLAGS keeps this make's job server and variables out of the generated build.
COMPILE = MAKEFLAGS=--no-print-directory cmake --build build --parallel $(JOBS)

.PHONY: all demo test test-libraries test-aarch64 lint bench leak-bed wheel clean
# The targets share build/, the virtual environment and apt's lock.
.NOTPARALLEL:

all:
	@$(CONFIGURE)
	@$(COMPILE)

demo:
	@tools/install-packages build demo
	@$(CONFIGURE)
	@$(COMPILE)
	build/bin/heaptide run -f -o build/demo.heaptide python3 examples/etl.py
	build/bin/heaptide report build/demo.heaptide

test:
	@tools/install-packages build test
	@tools/install-venv build/venv $(PYTHON) tools/requirements-test.txt
	@tools/install-venv build/wheel-venv $(PYTHON) tools/requirements-wheel.txt tools/requirements-companions.txt
	@tools/install-collector
	@tools/install-speedscope-schema build/venv/share
	@$(CONFIGURE) -DHEAPTIDE_TESTS=ON
	@$(COMPILE)
	build/venv/bin/python -m pytest tests -n 2 $(PYTEST_ARGS)

test-libraries:
	@tools/install-packages build test toolchains
	@tools/install-venv build/venv $(PYTHON) tools/requirements-test.txt
	@tools/install-libraries
	@$(CONFIGURE) -DHEAPTIDE_TESTS=ON
	@$(COMPILE)
	build/venv/bin/python -m pytest tests/libraries -n 2 $(PYTEST_ARGS)

test-aarch64:
	@tools/install-packages build cross emulator
	@tools/test-aarch64 $(PYTEST_ARGS)

lint:
	@tools/install-packages build lint cross
	@tools/install-venv build/venv $(PYTHON) tools/requirements-test.txt tools/requirements-lint.txt
	@$(CONFIGURE) -DHEAPTIDE_TESTS=ON
	@$(COMPILE)
	@tools/lint

bench:
	@tools/install-packages build bench
	@tools/install-venv build/bench-venv $(BENCH_PYTHON) bench/requirements.txt
	@tools/install-venv build/bench-libraries-venv $(BENCH_PYTHON) bench/requirements-libraries.txt
	@$(CONFIGURE)
	@$(COMPILE)
	@build/bench-venv/bin/python bench/run.py $(BENCH_ARGS)

leak-bed:
	@tools/install-packages build leak-bed
	@tools/install-venv build/leak-bed-venv $(BENCH_PYTHON) bench/leak_bed/requirements.txt
	@$(CONFIGURE)
	@$(COMPILE)
	@build/leak-bed-venv/bin/python bench/leak_bed/bed.py $(LEAK_BED_ARGS)

wheel:
	@tools/install-packages build wheel
	@tools/install-venv build/wheel-venv $(PYTHON) tools/requirements-wheel.txt
	tools/build-wheel dist
ifeq ($(shell uname -m),x86_64)
	@tools/install-packages cross
	tools/build-wheel dist aarch64
endif

clean:
	rm -rf build
