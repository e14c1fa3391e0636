"""Runs the named benchmarks, or all of them, and prints Markdown tables."""

import importlib
import os
import sys

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"  # before NumPy and torch load

for name in sys.argv[1:] or ["targets", "peers", "interfaces", "ties", "reading", "loading", "scaling", "steps"]:
    importlib.import_module(f"benchmarks.{name}").main()
