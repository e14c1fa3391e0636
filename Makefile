PYTHON ?= python3
BIN := .venv/bin
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
TRITON_VERSION ?= 3.6.0
TRITON := build/triton-$(TRITON_VERSION)
export ORT_DISABLE_TELEMETRY := 1

.PHONY: setup demo test test-slow test-triton test-integrations gpu-check soak links lint bench bench-serving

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
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup -m slow $(PYTEST_ARGS)

# Ray, the examples in other frameworks, and long fuzzing.
test-integrations: .venv/kernels-current .venv/ray-installed
	$(BIN)/pytest -m integration $(PYTEST_ARGS)

# It is kept out of .venv, where a CUDA build of torch would pin another version.
$(TRITON)/installed: | .venv/installed
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) triton==$(TRITON_VERSION)
	touch $@

# Triton chooses between its interpreter and its compiler when it is imported, so each gets a process.
test-triton: export PYTHONPATH := $(abspath $(TRITON))
test-triton: .venv/kernels-current $(TRITON)/installed
	TRITON_INTERPRET=1 $(BIN)/pytest tests/triton_kernels/test_interpreted.py $(PYTEST_ARGS)
	TRITON_INTERPRET=0 $(BIN)/pytest tests/triton_kernels/test_compiled.py tests/triton_kernels/test_gpu_check.py $(PYTEST_ARGS)

# It installs nothing. The safe path keeps the folder pointmorph/ from hiding the links.
gpu-check: links
	PYTHONSAFEPATH=1 PYTHONPATH="$(CURDIR)/build/links:$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" \
		$(GPU_PYTHON) -m tests.gpu_check $(GPU_CHECK_ARGS)

# The source in its installed layout, for whatever cannot follow setuptools' package-dir.
links:
	rm -rf build/links && mkdir -p build/links/pointmorph
	ln -s $(abspath $(wildcard pointmorph/*.py pointmorph/[a-z]*/) engine export server training) build/links/pointmorph

lint: setup links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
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
