"""Runs each section in a process of its own, since a CUDA error ends all later work in one, and writes the report."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report

# Each is a function in the named module. All but the last run side by side; speed then has the GPU to itself.
SECTIONS = {
    "kernels": "parity",
    "fused": "parity",
    "definitions": "parity",
    "sizes": "sizes",
    "training": "services",
    "server": "services",
    "compiler": "parity",
    "speed": "speed",
}
_SPEED_SHARE = 0.3  # of the time


def run_section(name, device, folder, deadline):
    """The section's outcomes, and all that it printed."""
    outcomes, log = folder / f"{name}.jsonl", folder / f"{name}.log"
    outcomes.touch()
    settings = {"TRITON_INTERPRET": str(int(device == "cpu")), "OMP_NUM_THREADS": "1" if device == "cpu" else "2"}
    if name in ("training", "server", "compiler") and importlib.util.find_spec("triton"):
        settings["POINTMORPH_TRITON"] = os.environ.get("POINTMORPH_TRITON", "all")
    command = [sys.executable, "-m", __package__, "--only", name, "--device", device, "--outcomes", outcomes]
    start = time.monotonic()
    with log.open("wb") as file:
        try:
            options = {"stdout": file, "stderr": file, "env": os.environ | settings, "timeout": deadline - start}
            code = subprocess.run(command, **options).returncode
            fault = code and f"its process ended with status {code}"
        except subprocess.TimeoutExpired:
            fault = "it ran out of time; run it alone with --only"
    found = [json.loads(line) for line in outcomes.read_text(encoding="utf-8").split("\n")[:-1]]
    if fault:
        found.append(["the rest of the section", "failed", time.monotonic() - start, fault])
    print(f"{name}: {report.tally(found)}", flush=True)
    return found, log.read_text(encoding="utf-8", errors="replace")


def _work(name, device, outcomes):
    import torch

    from .checks import Setting, run_checks

    if device != "cpu":
        torch.cuda.set_device(device)
    section = getattr(importlib.import_module(f".{SECTIONS[name]}", __package__), name)
    run_checks(section(Setting(device)), outcomes)


def main():
    parser = argparse.ArgumentParser(prog="gpu-check", description="Checks pointmorph on a GPU, and writes a report.")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--rehearse", dest="device", action="store_const", const="cpu", help="tiny sizes, on the CPU")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--seconds", type=float, default=460, help="after which unfinished sections count as failed")
    parser.add_argument("--report", type=Path, default=Path("build/gpu-report.md"))
    parser.add_argument("--outcomes", type=Path, help=argparse.SUPPRESS)
    options, start = parser.parse_args(), time.monotonic()
    if options.outcomes:
        return _work(options.only[0], options.device, options.outcomes)

    from pointmorph.doctor import describe, examine
    from pointmorph.export.devices import DeviceError, check_torch_device

    machine, rehearsing = describe(examine(try_kernels=False)), options.device == "cpu"
    try:
        check_torch_device(options.device)
    except DeviceError as error:
        return f"{machine}\n\n{error}. With --rehearse, the checks run on the CPU."

    def run(name):
        share = 1 if name == "speed" or "speed" not in options.only else 1 - _SPEED_SHARE
        return name, run_section(name, options.device, Path(folder), start + share * options.seconds)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2 if rehearsing else len(SECTIONS)) as pool:
        results = list(pool.map(run, [name for name in options.only if name != "speed"]))
        results += [run(name) for name in options.only if name == "speed"]
    sections, logs = ({name: result[part] for name, result in results} for part in range(2))
    options.report.parent.mkdir(parents=True, exist_ok=True)
    text = report.render(sections, logs, machine, rehearsing, time.monotonic() - start)
    options.report.write_text(text, encoding="utf-8")
    print(f"{report.verdict(sections, rehearsing)}\nThe report is in {options.report}")
    return int(any(status == "failed" for outcomes in sections.values() for _, status, _, _ in outcomes))


if __name__ == "__main__":
    sys.exit(main())
