PYTHON ?= python3
BIN := .venv/bin
export ORT_DISABLE_TELEMETRY := 1

.PHONY: setup demo test test-slow test-integrations soak lint bench bench-serving

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pointmorph needs Python 3.11 or later")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cpu,dev,peers]'
	touch $@

.venv/bench-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	touch $@

.venv/ray-installed: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[ray]'
	touch $@

# Numba's cache misses a change to a helper in another file, so any change to the kernels clears it.
.venv/kernels-current: .venv/installed engine/constants.py engine/checks.py $(wildcard engine/kernels/*.py)
	rm -f engine/kernels/__pycache__/*.nb[ic]
	touch $@

demo: .venv/kernels-current
	$(BIN)/pointmorph demo

test: .venv/kernels-current
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m 'not slow and not integration' $(PYTEST_ARGS)

test-slow: .venv/kernels-current
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m slow $(PYTEST_ARGS)

# Ray, the examples in other frameworks, and long fuzzing.
test-integrations: .venv/kernels-current .venv/ray-installed
	$(BIN)/pytest -m integration $(PYTEST_ARGS)

# mypy cannot follow setuptools' package-dir, so it reads a tree of links in the installed layout.
lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/links && mkdir -p build/links/pointmorph
	ln -s $(abspath $(wildcard pointmorph/*.py pointmorph/[a-z]*/) engine export server training) build/links/pointmorph
	cd build/links && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p pointmorph

bench: .venv/kernels-current .venv/bench-installed
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

soak: .venv/kernels-current
	$(BIN)/python -m tests.server.soak $(SOAK_ARGS)

# nvidia-pytriton needs NumPy 1, so Triton has an environment of its own.
build/triton-venv/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet nvidia-pytriton==0.7.0
	touch $@

bench-serving: .venv/kernels-current build/triton-venv/installed
	$(BIN)/python -m benchmarks.serving $(BENCH_ARGS)
