"""Runs the named benchmarks, or all of them, and prints Markdown tables."""

import argparse
import importlib
import os

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"  # before NumPy and torch load

ALL = ["targets", "operators", "growth", "interfaces", "mixing", "ties", "reading", "loading", "scaling", "steps"]
OPTIONS = {"operators": ("operators", "interfaces"), "growth": ("operators",)}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", default=ALL, help=f"some of: {', '.join(ALL)}")
parser.add_argument("--operators", nargs="+", help="the rows of `operators` and `growth`, such as Scale wolfmix")
parser.add_argument("--interfaces", nargs="+", help="the columns of `operators`, such as python onnx+fields")
given = vars(parser.parse_args())
for name in given["names"]:
    options = {option: given[option] for option in OPTIONS.get(name, ()) if given[option]}
    importlib.import_module(f"benchmarks.{name}").main(**options)
