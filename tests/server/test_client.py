"""`pm.Client` against a real server, and against a stand-in that misbehaves."""

import itertools
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import psutil
import pytest
import torch

import pointmorph as pm
from tests.clouds import assert_same_points, blobs, with_fields
from tests.server.harness import PRESET

LOCAL, THINNED = pm.load(PRESET), pm.Compose(pm.Dropout(), pm.Outliers(3))


@pytest.fixture
def client(server):
    with pm.Client(server.url, PRESET) as client:
        yield client


def assert_identical(got, want):
    assert type(got) is type(want)
    if isinstance(want, pm.Cloud):
        for pair in zip(got, want, strict=True):
            assert_identical(*pair)
    elif want is not None:
        torch.testing.assert_close(got, want, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_it_gives_what_the_local_pipeline_gives(client, kind, dtype):
    batch = kind(blobs(3, 40, dtype=dtype))
    for points, seed in [(batch, 7), (batch[0], -1), (batch[:, ::2], kind(np.array([1, 2, 3])))]:
        assert_identical(client(points, seed), LOCAL(points, seed))


def test_without_a_seed_it_follows_torchs_generator(client):
    points = torch.from_numpy(blobs(2, 20)).bfloat16()
    results = []
    for pipeline in (client, LOCAL):
        torch.manual_seed(3)
        results.append(pipeline(points))
    assert_identical(*results)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_clouds_keep_their_fields(server, kind):
    fields = {name: kind(array) for name, array in with_fields(blobs(2, 30)).items() if name != "seed"}
    batch = pm.Cloud(**fields)
    lone = pm.Cloud(batch.points[0], features=kind(np.arange(30, dtype=np.uint8)), target=4, index=batch.labels[0] // 2)
    with pm.Client(f"{server.url}/v2/models/thinned/versions/1") as client:
        for data, compact in [(batch, False), (lone, False), (lone, True), (lone.points, True)]:
            assert_identical(client(data, 5, compact=compact), THINNED(data, 5, compact=compact))


def test_a_float32_graph_keeps_the_detail_of_distant_points(server):
    points = blobs(2, 50, dtype=np.float64) + 4e6
    with pm.Client(server.address, "wolf") as client:
        assert_same_points(client(points, 7), LOCAL(points, 7))
        with pytest.raises(ValueError, match="--fields index"):
            client(points[0], compact=True)


def test_mistakes_are_named(server, client):
    with pytest.raises(ValueError, match="is NaN"):
        client(blobs(1, 5) * np.nan)
    with pytest.raises(ValueError, match="points is empty"):
        client(blobs(0, 5))
    with pytest.raises(TypeError, match="tensor or a NumPy array"):
        client([[1.0, 2.0, 3.0]])
    with pytest.raises(ValueError, match="requires a gradient"):
        client(torch.ones(4, 3, requires_grad=True))
    with pm.Client(server.url) as nameless, pytest.raises(ValueError, match=r"name one of: .*saved"):
        nameless(blobs(1, 5))
    with pm.Client(server.url, "wolff") as unknown, pytest.raises(pm.ServerError, match="did you mean 'wolf'"):
        unknown(blobs(1, 5))


def test_it_keeps_one_connection(server, client):
    def ports():
        port = int(server.address.split(":")[1])
        return {
            each.laddr.port for each in psutil.Process().net_connections() if each.raddr and each.raddr.port == port
        }

    before = ports()
    client(blobs(1, 5))
    opened = ports() - before
    client(blobs(1, 5))
    assert len(opened) == 1 and ports() - before == opened


def test_map_keeps_the_order_and_numbers_clouds_across_batches(client):
    points = blobs(21, 30)
    results = list(client.map(np.split(points, [1, 9, 10, 15]), seed=7, prefetch=3))
    np.testing.assert_array_equal(np.concatenate(results), LOCAL(points, 7))
    for seed, result in enumerate(client.map([points] * 3, seed=itertools.count())):
        np.testing.assert_array_equal(result, LOCAL(points, seed))
    with pytest.raises(ValueError, match="fewer entries"):
        list(client.map([points] * 3, seed=[1, 2]))


def test_map_reads_only_a_little_ahead_and_copes_with_a_reused_buffer(client):
    buffer, taken = blobs(1, 30), []

    def batches():
        for number in itertools.count():
            taken.append(number)
            buffer[:] = blobs(1, 30, number)
            yield buffer

    results = list(itertools.islice(client.map(batches(), seed=itertools.repeat(7), prefetch=2), 5))
    assert len(taken) == 7
    for number, result in enumerate(results):
        np.testing.assert_array_equal(result, LOCAL(blobs(1, 30, number), 7))


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_dataloader_workers_get_their_own_replies(client):
    clouds = blobs(64, 200)
    client(clouds)  # an open connection, which the workers inherit
    loader = torch.utils.data.DataLoader(
        range(64), None, num_workers=2, multiprocessing_context="fork", collate_fn=lambda row: client(clouds[row], row)
    )
    for row, result in enumerate(loader):
        np.testing.assert_array_equal(result, client(clouds[row], row))
        np.testing.assert_array_equal(result, LOCAL(clouds[row], row))


def test_a_pickled_client_works_in_a_process_without_torch(client):
    client(blobs(1, 5))
    code = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.eye(3)).shape, 'torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(client), capture_output=True)
    assert result.stdout.strip() == b"(3, 3) False", result.stderr


@contextmanager
def flaky(server, failures):
    """A proxy, with the server under /behind, that first answers with each of `failures`, where None hangs up.

    Yields its URL and the bodies sent.
    """
    bodies, failures = [], iter(failures)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            if (status := next(failures, 200)) == 200:
                headers = dict(self.headers) | {"Accept-Encoding": "identity"}
                reply = server.http.post(self.path.split("/behind")[1], content=bodies[-1], headers=headers)
                self.send_response_only(200)
                self.send_header(name := "inference-header-content-length", reply.headers[name])
                self.end_headers()
                self.wfile.write(reply.content)
            elif status:
                self.send_response_only(status)
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{proxy.server_port}/behind/", bodies
        finally:
            proxy.shutdown()


def test_a_503_or_a_broken_connection_is_retried_with_the_same_seeds(server):
    with flaky(server, [503, None]) as (url, bodies), pm.Client(url, PRESET) as client:
        assert client(blobs(1, 5)).shape == (1, 5, 3)
    assert len(bodies) == 3 and len(set(bodies)) == 1


@pytest.mark.parametrize(("status", "tries"), [(503, 2), (500, 1)])
def test_retries_are_bounded(server, status, tries):
    with flaky(server, [status] * 9) as (url, bodies), pytest.raises(pm.ServerError) as caught:
        pm.Client(url, PRESET, retries=1)(blobs(1, 5))
    assert caught.value.status == status and len(bodies) == tries


def test_a_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(pm.ServerError, match="timed out"):
        pm.Client(f"127.0.0.1:{silent.getsockname()[1]}", PRESET, timeout=0.05, retries=0)(blobs(1, 5))
