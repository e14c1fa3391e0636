"""Prints Markdown tables. The servers take turns, and each figure is the median of its rounds."""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections import deque
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import torch

import pointmorph as pm

from ..timing import clouds, duration, race, row, table
from .load import Result, request, started, wrk

PRESET = "pointwolf-modelnet40"
TRITON_PYTHON = Path("build/triton-venv/bin/python")
ECHO, FUSED, ONNX, TRITON_BASELINE = "bare FastAPI echo", "fused", "ONNX file", "Triton running `baseline.py`"
TARGETS = [(1, FUSED, ECHO, 0.55), (32, FUSED, ECHO, 0.5), (32, ONNX, ECHO, 0.25)]
TARGETS += [(rows, FUSED, TRITON_BASELINE, 4) for rows in (1, 32)]


def one_caller(url: str) -> None:
    table("One `pm.Client`, otherwise idle", "clouds", "local call", "`client(points)`", "a batch of `client.map`")
    local = pm.load(PRESET)
    with pm.Client(url, PRESET) as client:
        for rows in (1, 32):
            points = clouds(rows, 1024)
            many = partial(lambda batches: deque(client.map(batches, 7), 0), [points] * 100)
            here, there, mapped = race(partial(local, points, 7), partial(client, points, 7), many, rounds=7)
            row(str(rows), duration(here), duration(there), duration(mapped / 100))


def measure(seconds: int, rounds: int) -> dict[tuple[int, str], Result]:
    with ExitStack() as stack:
        graph = pm.export_graph(PRESET, Path(stack.enter_context(tempfile.TemporaryDirectory())) / "graph.onnx")
        serve = [sys.executable, "-m", "pointmorph", "serve", PRESET, graph, "--device", "cpu"]
        ours = stack.enter_context(started(*serve, "--port"))
        two = stack.enter_context(started(*serve, "--workers", "2", "--port"))
        echo = stack.enter_context(started(sys.executable, "-m", "benchmarks.serving.echo"))
        last_model = "/v2/models/baseline/ready"  # Triton calls itself ready before it has any
        triton = stack.enter_context(started(TRITON_PYTHON, "-m", "benchmarks.serving.triton", ready=last_model))
        one_caller(ours)
        jobs = {
            ECHO: (echo, "echo", True),
            FUSED: (ours, PRESET, True),
            ONNX: (ours, graph.stem, True),
            "fused, JSON": (ours, PRESET, False),
            "fused, `--workers 2`": (two, PRESET, True),
            "fused, JSON, `--workers 2`": (two, PRESET, False),
            "Triton echo": (triton, "echo", True),
            TRITON_BASELINE: (triton, "baseline", True),
        }
        results: dict[tuple[int, str], list[Result]] = {}
        for rows in (1, 32):
            inputs = {"points": clouds(rows, 1024), "seed": pm.seeds(7, rows)[:, None]}
            for _ in range(rounds):
                for label, (url, model, binary) in jobs.items():
                    result = wrk(f"{url}/v2/models/{model}/infer", *request(inputs, binary), seconds)
                    results.setdefault((rows, label), []).append(result)
    return {key: Result(*map(statistics.median, zip(*runs, strict=True))) for key, runs in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=2, help="of each run of wrk")
    parser.add_argument("--rounds", type=int, default=3)
    if not shutil.which("wrk"):
        raise SystemExit("this benchmark needs wrk: apt-get install wrk")
    torch.set_num_threads(1)
    results = measure(**vars(parser.parse_args()))

    table(f"`{PRESET}`, 1,024 points, `wrk -t1 -c16`", "clouds", "server", "requests/s", "of the echo", "p50", "p99")
    for (rows, label), (rate, p50, p99) in results.items():
        row(str(rows), label, f"{rate:,.0f}", f"{rate / results[rows, ECHO].rate:.0%}", duration(p50), duration(p99))
    table("Targets", "clouds", "server", "against", "ratio", "target")
    for rows, label, yardstick, target in TARGETS:
        ratio = results[rows, label].rate / results[rows, yardstick].rate
        row(str(rows), label, yardstick, f"{ratio:.2f}×", f"{target}×" + ("" if ratio >= target else " (missed)"))


if __name__ == "__main__":
    main()
