"""`make gpu-check` itself: its rehearsal, and what it makes of failures."""

import json
import subprocess
import sys
import time
from pathlib import Path

from pointmorph.training.methods import METHODS
from tests.gpu_check import report
from tests.gpu_check.__main__ import SECTIONS, run_section
from tests.gpu_check.checks import Missed, Skipped, run_checks

ROOT = Path(__file__).parents[2]


def test_the_rehearsal_runs_every_section(tmp_path):
    path = tmp_path / "report.md"
    settings = [f"GPU_PYTHON={sys.executable}", f"GPU_CHECK_ARGS=--rehearse --seconds 1800 --report {path}"]
    result = subprocess.run(["make", "gpu-check", *settings], cwd=ROOT, capture_output=True, text=True)
    assert path.exists(), result.stderr
    text = path.read_text(encoding="utf-8")
    assert result.returncode == 0, text
    assert all(f"## {section}\n" in text for section in SECTIONS)
    assert all(f"| {method} | passed |" in text for method in METHODS)
    assert all("it needs a GPU" in line for line in text.splitlines() if "| skipped |" in line)
    assert "It proves no kernel" in text and "synthetic data" in text


def test_each_outcome_is_recorded_and_a_failure_stops_nothing(tmp_path):
    def raising(error):
        def check():
            raise error

        return check

    errors = [AssertionError("wrong"), Skipped("lacking"), Missed("slow")]
    run_checks([*((str(error), raising(error)) for error in errors), ("last", lambda: "fine")], tmp_path / "out")
    outcomes = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert [status for _, status, _, _ in outcomes] == ["failed", "skipped", "missed", "passed"]


def test_a_section_that_runs_out_of_time_fails(tmp_path):
    ((_, status, _, detail),), _ = run_section("kernels", "cpu", tmp_path, time.monotonic())
    assert status == "failed" and "out of time" in detail


def test_kernels_are_proven_only_by_a_full_pass_on_a_gpu():
    passed = {name: [["blend", "passed", 0, ""]] for name in SECTIONS}
    assert report.verdict(passed, rehearsed=False) == "These Triton kernels are proven on this GPU: blend."
    assert "proves no kernel" in report.verdict(passed, rehearsed=True)
    for outcomes in ([], [["huge", "skipped", 0, ""]], [["one", "passed", 0, ""], ["other", "failed", 0, ""]]):
        assert "not proven" in report.verdict(passed | {"sizes": outcomes}, rehearsed=False)
