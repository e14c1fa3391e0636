"""What the server counts. Only the event loop writes here, so plain integers do, and workers' counts add up."""

import bisect
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

LATENCY_BOUNDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
NO_MODEL = ("", 0)
"""Stands for a name and version where a request was refused before it reached a model."""

_EXACT_BATCH_SIZES = 1024  # larger ones count as the next power of two, so that the table stays small


@dataclass
class Tally:
    """The counts of one version of a model."""

    statuses: Counter[int] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)  # successes, by their place among LATENCY_BOUNDS
    batches: Counter[int] = field(default_factory=Counter)  # by their number of clouds
    batch_ns: Counter[int] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    last_ms: int = 0

    def count_request(self, status: int, ns: int) -> None:
        self.statuses[status] += 1
        self.totals["success_ns" if status == 200 else "fail_ns"] += ns
        if status == 200:
            self.latencies[bisect.bisect_left(LATENCY_BOUNDS, ns / 1e9)] += 1

    def count_batch(self, requests: int, clouds: int, points: int, queue_ns: int, compute_ns: int) -> None:
        size = clouds if clouds <= _EXACT_BATCH_SIZES else 1 << (clouds - 1).bit_length()
        self.batches[size] += 1
        self.batch_ns[size] += compute_ns
        totals = self.totals
        totals["computed"] += requests
        totals["clouds"] += clouds
        totals["points"] += points
        totals["queue_ns"] += queue_ns
        totals["compute_ns"] += compute_ns * requests
        self.last_ms = time.time_ns() // 10**6

    def add(self, other: "Tally") -> None:
        for name, counter in vars(other).items():
            if isinstance(counter, Counter):
                getattr(self, name).update(counter)
        self.last_ms = max(self.last_ms, other.last_ms)

    def as_triton(self) -> dict[str, Any]:
        """In the form of Triton's statistics extension."""
        successes, totals = self.statuses[200], self.totals
        return {
            "last_inference": self.last_ms,
            "inference_count": totals["clouds"],
            "execution_count": self.batches.total(),
            "inference_stats": {
                "success": {"count": successes, "ns": totals["success_ns"]},
                "fail": {"count": self.statuses.total() - successes, "ns": totals["fail_ns"]},
                "queue": {"count": totals["computed"], "ns": totals["queue_ns"]},
                **_compute_stats(totals["computed"], totals["compute_ns"]),
                **{name: {"count": 0, "ns": 0} for name in ("cache_hit", "cache_miss")},
            },
            "batch_stats": [
                {"batch_size": size, **_compute_stats(count, self.batch_ns[size])}
                for size, count in sorted(self.batches.items())
            ],
        }


def _compute_stats(count: int, ns: int) -> dict[str, Any]:
    """Copies to and from a device are not timed apart from the rest."""
    return {f"compute_{part}": {"count": count, "ns": ns * (part == "infer")} for part in ("input", "infer", "output")}


@dataclass
class Statistics:
    """The counts of one worker, or of them all."""

    tallies: defaultdict[tuple[str, int], Tally] = field(default_factory=lambda: defaultdict(Tally))
    gauges: Counter[str] = field(default_factory=Counter)


def combined(parts: Iterable[Statistics]) -> Statistics:
    whole = Statistics()
    for part in parts:
        whole.gauges.update(part.gauges)
        for key, tally in part.tallies.items():
            whole.tallies[key].add(tally)
    return whole
