"""The server's statistics as Prometheus metrics."""

import itertools
from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from .statistics import LATENCY_BOUNDS, NO_MODEL, Statistics, Tally

_LABELS = ["model", "version"]
_COUNTERS: dict[str, tuple[str, Callable[[Tally], float]]] = {
    "clouds": ("Clouds augmented.", lambda tally: tally.totals["clouds"]),
    "points": ("Points in those clouds.", lambda tally: tally.totals["points"]),
    "batches": ("Runs of a model, each for one request or several.", lambda tally: tally.batches.total()),
    "queue_seconds": ("Time that requests waited for a run.", lambda tally: tally.totals["queue_ns"] / 1e9),
    "compute_seconds": ("Time that runs took.", lambda tally: tally.batch_ns.total() / 1e9),
}
_GAUGES = {
    "queued_bytes": "Bytes that requests and replies hold.",
    "queued_requests": "Requests that wait for a run.",
    "workers": "Worker processes that answered.",
}


class Metrics(Collector):
    """`versions` says, for each name and version, whether it is ready."""

    def __init__(self, statistics: Statistics, versions: Iterable[tuple[str, int, bool]]) -> None:
        self._statistics, self._versions = statistics, versions

    def collect(self) -> Iterator[Metric]:
        tallies = self._statistics.tallies
        models = [([key[0], str(key[1])], tally) for key, tally in tallies.items() if key != NO_MODEL]

        requests = CounterMetricFamily("pointmorph_requests", "Requests, by status.", labels=[*_LABELS, "status"])
        for labels, tally in [*models, (["", ""], tallies[NO_MODEL])]:
            for status, count in tally.statuses.items():
                requests.add_metric([*labels, str(status)], count)
        yield requests

        latency = HistogramMetricFamily("pointmorph_request_seconds", "Time to a successful reply.", labels=_LABELS)
        bounds = [*map(str, LATENCY_BOUNDS), "+Inf"]
        for labels, tally in models:
            counts = itertools.accumulate(tally.latencies[place] for place in range(len(bounds)))
            latency.add_metric(labels, list(zip(bounds, counts, strict=True)), tally.totals["success_ns"] / 1e9)
        yield latency

        for name, (description, value_of) in _COUNTERS.items():
            counter = CounterMetricFamily(f"pointmorph_{name}", description, labels=_LABELS)
            for labels, tally in models:
                counter.add_metric(labels, value_of(tally))
            yield counter

        ready = GaugeMetricFamily("pointmorph_model_ready", "Whether a version is served.", labels=_LABELS)
        for name, version, is_ready in self._versions:
            ready.add_metric([name, str(version)], is_ready)
        yield ready

        for name, description in _GAUGES.items():
            yield GaugeMetricFamily(f"pointmorph_{name}", description, self._statistics.gauges[name])
