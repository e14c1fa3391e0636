"""Starts servers on loopback, and loads them with wrk."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import urllib3

from pointmorph.export.inputs import Arrays
from pointmorph.server.protocol import write_body

_STARTING_SECONDS = 180


class Result(NamedTuple):
    rate: float  # requests a second
    p50: float  # seconds
    p99: float


@contextmanager
def started(*command: str | Path, ready: str = "/v2/health/ready") -> Iterator[str]:
    """Runs a server, with a free port as its last argument. Yields its URL once the path `ready` answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen([*command, str(port)], stdout=log, stderr=log, process_group=0) as server,
    ):
        try:
            deadline = time.monotonic() + _STARTING_SECONDS
            while not _is_ready(url + ready):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command} did not start:\n{log.read()}")
                time.sleep(0.2)
            yield url
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGTERM)  # the group, as Triton's server would outlive its parent


def _is_ready(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False


def request(inputs: Arrays, binary: bool) -> tuple[dict[str, str], bytes]:
    """The headers and body of an infer call whose tensors are binary, or JSON, both ways."""
    headers, parts = write_body({"parameters": {"binary_data_output": binary}}, "inputs", inputs, lambda _: not binary)
    return {name.decode(): value.decode() for name, value in headers}, b"".join(parts)


def wrk(url: str, headers: dict[str, str], body: bytes, seconds: int, connections: int = 16) -> Result:
    with tempfile.NamedTemporaryFile() as file:
        file.write(body)
        file.flush()
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout=30s",
            f"-s{Path(__file__).with_name('post.lua')}",
        ]
        command = ["wrk", *options, url, "--", file.name, *(text for header in headers.items() for text in header)]
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    requests, microseconds, p50, p99, failed = map(float, output.splitlines()[-1].split())
    if failed:
        raise SystemExit(f"{failed:.0f} requests to {url} failed:\n{output}")
    # wrk leaves requests behind. One more is answered only after them, so they cannot slow the next run.
    urllib3.request("POST", url, body=body, headers=headers, timeout=60)
    return Result(requests / microseconds * 1e6, p50 / 1e6, p99 / 1e6)
