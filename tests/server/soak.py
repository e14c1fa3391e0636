"""A bounded soak on loopback: good and bad requests, with reloads, disconnects and overload. `make soak` runs it.

It fails on any reply that is wrong or lost, and if the server's memory or open files grow.
"""

import argparse
import functools
import gzip
import itertools
import json
import random
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil

import pointmorph as pm
from pointmorph.server.protocol import InferReply, header_length, read_tensors, split_body, write_body
from tests.clouds import blobs
from tests.server.harness import PRESET, eventually, head, read_reply, served

MIB = 2**20
CALLERS, SAMPLES, ALLOWED_GROWTH = 16, 10, 1.05
PIPELINES = [pm.load(PRESET), pm.load("conventional")]  # for even and for odd versions
SHAPES = [(1, 1024)] * 4 + [(1, 64), (2, 64), (3, 500), (8, 1024)]
LARGE = (96, 1024)  # a few of these at once overfill the queue
MIX = {"binary": 56, "json": 4, "gzip": 2, "seedless": 4, "large": 1, "nan": 10, "short": 6, "garbage": 6}
MIX |= {"unknown": 4, "giant": 1, "leaves_early": 3, "leaves_late": 3}
REFUSALS = {"nan": (400, b"is NaN"), "short": (400, b"remain"), "garbage": (400, b"JSON")}
REFUSALS |= {"unknown": (404, b"unknown model"), "giant": (413, b"limit")}


class Soak:
    def __init__(self, server, folder, total):
        self.server, self.folder, self.total = server, folder, total
        self.graph = pm.load_graph(folder / "graph.onnx", threads=1)
        self.numbers, self.begun = itertools.count(), 0
        self.live_versions = set()

    def compute(self, model, parity, points, seeds):
        return (self.graph if model == "graph" else PIPELINES[parity])(points, seeds)

    @functools.cache  # noqa: B019
    def case(self, shape, variant):
        return blobs(*shape, seed=variant), pm.seeds(variant, shape[0])

    @functools.cache  # noqa: B019
    def expected(self, model, parity, shape, variant):
        return self.compute(model, parity, *self.case(shape, variant))

    def request(self, number, kind, model, points, seeds):
        if kind == "nan":
            points = np.where(np.arange(3) == number % 3, np.float32("nan"), points)
        inputs = {"points": points} | ({} if kind == "seedless" else {"seed": seeds})
        fields = {"id": str(number), "parameters": {"binary_data_output": kind != "json"}}
        pairs, parts = write_body(fields, "inputs", inputs, lambda _: kind == "json")
        headers, body = {name.decode(): value.decode() for name, value in pairs}, b"".join(parts)
        if kind == "gzip":
            headers, body = headers | {"content-encoding": "gzip"}, gzip.compress(body, 1)
        body = {"short": body[:-3], "garbage": b"\xff" + body[1:]}.get(kind, body)
        path = f"/v2/models/{f'none{number}' if kind == 'unknown' else model}/infer"
        return head(path, headers | {"content-length": 2**40 if kind == "giant" else len(body)}) + body

    def check(self, number, kind, model, shape, variant, reply):
        if kind in REFUSALS:
            status, words = REFUSALS[kind]
            assert reply.status == status and words in reply.content, (kind, reply.status, reply.content[:200])
            return
        assert reply.status == 200, (kind, reply.status, reply.content)
        length = header_length(reply.headers["inference-header-content-length"])
        message, rest = split_body(InferReply, reply.content, length, len(reply.content))
        outputs, parity = read_tensors(message.outputs, rest), int(message.model_version) % 2
        if kind == "seedless":
            want = self.compute(model, parity, self.case(shape, variant)[0], outputs["seed_out"])
        else:
            want = self.expected(model, parity, shape, variant)
        assert (message.id, message.model_name) == (str(number), model), message
        assert np.array_equal(outputs["points_out"], want), f"request {number} got wrong points"
        if model == "live":
            self.live_versions.add(message.model_version)

    def call(self):
        """One caller's share of the requests. Gives their counts by kind."""
        counts, connection = Counter(), self.server.connect()
        while (number := next(self.numbers)) < self.total:
            self.begun, rng = number, random.Random(number)
            kind = "large" if number % 5000 < 48 else rng.choices(list(MIX), list(MIX.values()))[0]
            model, variant = rng.choice(["live", "live", "graph"]), rng.randrange(16)
            shape = LARGE if kind == "large" else rng.choice(SHAPES)
            data = self.request(number, kind, model, *self.case(shape, variant))
            counts[kind] += 1
            if kind.startswith("leaves"):
                connection.sendall(data if kind == "leaves_late" else data[: rng.randrange(len(data))])
            else:
                for _ in range(1000):
                    connection.sendall(data)
                    if (reply := read_reply(connection)).status != 503:
                        break
                    assert reply.headers["retry-after"] and b"busy" in reply.content, reply.content
                    counts["503, then retried"] += 1
                    time.sleep(0.01)
                self.check(number, kind, model, shape, variant, reply)
            if kind.startswith("leaves") or kind == "giant":
                connection.close()
                connection = self.server.connect()
        connection.close()
        return counts

    def publish(self, version):
        """Puts a new version in place of the one before. Every fifth is broken."""
        path = self.folder / "live" / str(version) / "model.yaml"
        path.parent.mkdir()
        if version % 5:
            pm.save(PIPELINES[version % 2], path)
        else:
            path.write_text("steps: [")
        shutil.rmtree(self.folder / "live" / str(version - 1))

    def usage(self):
        processes = [parent := psutil.Process(self.server.process.pid), *parent.children()]
        return sum(process.memory_info().rss for process in processes) / MIB, sum(each.num_fds() for each in processes)

    def run(self):
        _, files = self.usage()
        peaks, versions = [0.0] * SAMPLES, itertools.count(2)
        with ThreadPoolExecutor(CALLERS) as pool:
            callers = [pool.submit(self.call) for _ in range(CALLERS)]
            while wait(callers, 0.5).not_done:
                if any(caller.done() and caller.exception() for caller in callers):
                    self.numbers = itertools.repeat(self.total)
                self.publish(next(versions))
                part = self.begun * SAMPLES // self.total
                peaks[part] = max(peaks[part], self.usage()[0])
        counts = sum((caller.result() for caller in callers), Counter())
        loads, failures = (len(self.server.events(event)) for event in ("model loaded", "model failed to load"))
        print(json.dumps(dict(counts.most_common())))
        print(
            f"{loads} loads, and {failures} of broken versions. Peak MiB in each tenth:", *(f"{p:.0f}" for p in peaks)
        )

        assert counts["503, then retried"] and loads > 4 and failures, "the soak met no overload or no reloads"
        assert len(self.live_versions) >= 3, f"only versions {self.live_versions} of `live` gave replies"
        assert not self.server.metric("requests_total", status="500") and "Traceback" not in self.server.stderr
        assert max(peaks[SAMPLES // 2 :]) <= ALLOWED_GROWTH * max(peaks[: SAMPLES // 3]), "memory grew"
        eventually(lambda: self.server.metric("queued_bytes") == 0 and self.usage()[1] <= files + 4)
        print(f"No wrong or lost reply in {self.total:,} requests.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pm.export_graph(PRESET, folder / "graph.onnx")
        (folder / "live" / "1").mkdir(parents=True)
        pm.save(PIPELINES[1], folder / "live" / "1" / "model.yaml")
        with served(folder, f"--workers={options.workers}", "--max-queued-mib=8", "--poll-seconds=0.1") as server:
            Soak(server, folder, options.requests).run()
            server.process.terminate()
            assert server.process.wait() == 0


if __name__ == "__main__":
    main()
