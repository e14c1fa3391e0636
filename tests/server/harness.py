"""A real server process on loopback, and ways to talk to it."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPResponse
from pathlib import Path

import httpx
import numpy as np
from prometheus_client.parser import text_string_to_metric_families

import pointmorph as pm
from pointmorph.server.protocol import write_body

ROOT = Path(__file__).parents[2]
PRESET = "pointwolf-modelnet40"
POINTS = {"name": "points", "datatype": "FP32", "shape": [1, 2, 3], "data": [[[0, 0, 0], [1, 2, 3]]]}
SEED = {"name": "seed", "datatype": "INT64", "shape": [1], "data": [7]}


def eventually(condition):
    """Waits until `condition` gives something true. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result


def write_shift(path, amount):
    """A model that adds `amount` to every coordinate, so a reply shows which file gave it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pm.save(pm.Compose(pm.Translate((amount, amount))), path)


def binary_request(**inputs):
    """The headers and body of an infer call in which all tensors are binary."""
    headers, parts = write_body({"parameters": {"binary_data_output": True}}, "inputs", inputs, lambda _: False)
    return {name.decode(): value.decode() for name, value in headers}, b"".join(parts)


def head(path, headers, method="POST"):
    return "".join([f"{method} {path} HTTP/1.1\r\n", *(f"{k}: {v}\r\n" for k, v in headers.items()), "\r\n"]).encode()


def raw_infer(model, **inputs):
    headers, body = binary_request(**inputs)
    return head(f"/v2/models/{model}/infer", headers | {"content-length": len(body)}) + body


def read_reply(connection):
    """The next reply on a socket, with its body as `content`."""
    with HTTPResponse(connection) as reply:
        reply.begin()
        reply.content = reply.read()
    return reply


def first_output(reply):
    """The float32 points in a binary reply that `read_reply` gave."""
    assert reply.status == 200, reply.content
    length = int(reply.headers["inference-header-content-length"])
    shape = json.loads(reply.content[:length])["outputs"][0]["shape"]
    return np.frombuffer(reply.content, np.float32, np.prod(shape), length).reshape(shape)


class Server:
    def __init__(self, process, log):
        self.process, self._log = process, log
        self.url = eventually(self._listening)["url"]
        self.address = self.url.removeprefix("http://")
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)

    def _listening(self):
        assert self.process.poll() is None, self.stderr
        return next(iter(self.events("listening")), None)

    def wait_until_ready(self):
        assert self.process.stdout.readline().startswith("Serving at http://"), self.stderr

    @property
    def stderr(self):
        return self._log.read_text()

    def events(self, event):
        lines = [json.loads(line) for line in self.stderr.split("\n")[:-1] if line.startswith("{")]
        return [line for line in lines if line["event"] == event]

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", int(self.address.split(":")[1])), timeout=120)
        connection.sendall(data)
        return connection

    def metric(self, name, **labels):
        """The sum of the samples with these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples if sample.name == f"pointmorph_{name}"]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def index(self):
        return {(row["name"], int(row["version"])): row for row in self.http.post("/v2/repository/index").json()}


@contextmanager
def served(*args, ready=True, python_options=(), **environment):
    command = [sys.executable, *python_options, "-m", "pointmorph", "serve", *map(str, args), "--port", "0"]
    environment = {name: value for name, value in os.environ.items() if name != "POINTMORPH_API_KEY"} | environment
    with (
        tempfile.NamedTemporaryFile("a") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, cwd=ROOT, env=environment) as process,
    ):
        try:
            server = Server(process, Path(log.name))
            with server.http:
                if ready:
                    server.wait_until_ready()
                yield server
        finally:
            process.terminate()
