"""Requests that are too large, too many, too slow or not HTTP."""

import gzip
import json
import select
import socket
from contextlib import ExitStack

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.export.measuring import measure
from pointmorph.export.signature import Signature
from tests.clouds import blobs
from tests.server.harness import binary_request, eventually, first_output, head, raw_infer, read_reply, served
from tests.server.operators import Pairs

MIB = 2**20
LIVE = head("/v2/health/live", {}, "GET")
UPGRADE = {"connection": "upgrade", "upgrade": "h2c"}


@pytest.mark.parametrize(
    ("model", "shape", "message"),
    [
        ("gate", (1, 200_000), "the body has 2,400,"),
        ("gate", (2, 50_001), "points has 100,002 points, but the limit is 100,000 (set by --max-points)"),
        ("dense", (14, 1), "the reply would have 16,800,000 bytes"),
        ("pairs", (1, 20_000), "--max-memory-mib"),
    ],
)
def test_a_request_past_a_limit_gets_a_413_and_keeps_its_connection(tight, model, shape, message):
    with tight.connect(raw_infer(model, points=blobs(*shape))) as connection:
        reply = read_reply(connection)
        assert reply.status == 413 and message in json.loads(reply.content)["error"]
        connection.sendall(raw_infer(model, points=blobs(1, 1000)))
        assert read_reply(connection).status == 200


def test_clouds_that_fit_only_a_few_at_a_time_are_computed_in_parts(tight):
    points, seeds = blobs(23, 1000), np.arange(23)
    assert 23 * measure(Pairs(), Signature({})).bytes_for(1000) > 512 * MIB
    with pm.Client(tight.url, "pairs") as client:
        np.testing.assert_allclose(client(points, seeds), Pairs()(points, seeds), atol=1e-5)
        points[22, 5, 1] = np.inf
        with pytest.raises(ValueError, match="y of point 5 of cloud 22"):
            client(points, seeds)


def test_json_has_a_limit_of_its_own_in_both_directions(tight):
    for model, points in [("gate", blobs(1, 20_000)), ("dense", blobs(1, 1))]:
        reply = tight.http.post(f"/augment/{model}", json=points.tolist())
        assert reply.status_code == 413 and "--max-json-mib" in reply.json()["error"]


def test_a_body_of_brackets_is_refused_but_the_densest_cloud_is_not(tight):
    reply = tight.http.post("/augment/gate", content=b"[" + b"[]," * 100_000 + b"[]]")
    assert reply.status_code == 400 and "too many brackets" in reply.json()["error"]
    cloud = {"points": [[[0, 0, 0]]] * 10_000, "features": [[[0]]] * 10_000}
    assert tight.http.post("/augment/gate", content=json.dumps(cloud, separators=(",", ":"))).status_code == 200


@pytest.mark.parametrize("extra", [{}, {"expect": "100-continue"}])
def test_an_announced_giant_is_refused_before_it_is_sent(tight, extra):
    with tight.connect(head("/augment/gate", {"content-length": 2**50} | extra)) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_chunks_and_compression_do_not_get_round_the_limit(tight):
    chunked = tight.http.post("/augment/gate", content=iter([b" " * MIB] * 3))
    packed = tight.http.post(
        "/augment/gate", content=gzip.compress(b" " * 3 * MIB), headers={"content-encoding": "gzip"}
    )
    for reply in (chunked, packed):
        assert reply.status_code == 413 and "--max-body-mib" in reply.json()["error"]


def test_a_full_queue_gives_a_503_and_then_recovers(tight, held):
    points = blobs(1, 80_000)
    headers, body = binary_request(points=points)
    with ExitStack() as stack:
        with held(tight):
            waiting = [stack.enter_context(tight.connect(raw_infer("gate", points=points))) for _ in range(2)]
            eventually(lambda: tight.metric("queued_requests") == 2)
            reply = tight.http.post("/v2/models/gate/infer", content=body, headers=headers)
            assert reply.status_code == 503 and reply.headers["retry-after"] == "1" and "busy" in reply.json()["error"]
        for connection in waiting:
            np.testing.assert_array_equal(first_output(read_reply(connection)), points + 1)
    eventually(lambda: tight.metric("queued_bytes") == 0)


def test_a_body_that_is_abandoned_gives_its_room_back(tight):
    with tight.connect(head("/augment/gate", {"content-length": MIB}) + b" " * 100_000):
        eventually(lambda: tight.metric("queued_bytes") == 100_000)
    eventually(lambda: tight.metric("queued_bytes") == 0)


def test_pipelined_requests_are_answered_in_order(tight):
    clouds = [blobs(1, count) for count in (5, 4000, 7)]
    requests = [raw_infer("gate", points=points) for points in clouds]
    with (
        tight.connect(b"".join([*requests, b"GET /v2 HTTP/1.0\r\n\r\n"])) as connection,
        connection.makefile("rb") as file,
    ):
        stream = file.read()
    places = [stream.index((points + 1).tobytes()) for points in clouds]
    assert places == sorted(places) and stream.count(b"HTTP/1.1 200 OK") == 4 and stream.endswith(b"]}")


def test_a_request_may_arrive_a_byte_at_a_time(tight):
    with tight.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in raw_infer("gate", points=blobs(1, 3)):
            connection.sendall(bytes([byte]))
            tight.http.get("/v2/health/live")  # a turn of the server's loop
        np.testing.assert_array_equal(first_output(read_reply(connection)), blobs(1, 3) + 1)


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (head("/augment/gate", {"content-length": 3, "transfer-encoding": "chunked"}), 400),
        (head("/augment/gate", {"transfer-encoding": "chunked"}) + b"zz\r\n", 400),
        (head("/augment/gate", {"transfer-encoding": "chunked"} | UPGRADE) + b"1\r\n[\r\n0\r\n\r\n", 411),
        (head("/v2", {"cookie": "a" * 2**16}, "GET")[:-4], 431),
        (head("/augment/gate", {}, "GET"), 405),
        (head("/v2/nothing", {}), 404),
    ],
    ids=range(7),
)
def test_bad_http_gets_an_error_that_clients_can_read(tight, data, status):
    with tight.connect(data) as connection:
        reply = read_reply(connection)
    assert reply.status == status and json.loads(reply.content)["error"]


@pytest.fixture(scope="module")
def impatient(onnx_file):
    with served(onnx_file, "--timeout-seconds=2", "--max-connections=8") as server:
        yield server


@pytest.mark.parametrize(
    "start", [b"POST /augment/model HTTP/1.1\r\ncookie: ", head("/augment/model", {"content-length": MIB})]
)
@pytest.mark.parametrize("drip", [b"", b"a"])
def test_a_slow_sender_gets_a_408(impatient, start, drip):
    with impatient.connect(start) as connection:
        while not select.select([connection], [], [], 0.05)[0]:
            connection.sendall(drip)
        assert read_reply(connection).status == 408


def test_a_silent_connection_is_closed(impatient):
    with impatient.connect() as connection:
        assert connection.recv(1) == b""


def test_a_client_that_does_not_read_is_cut_off(impatient):
    with impatient.connect(raw_infer("model", points=blobs(1000, 1000))) as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: impatient.metric("queued_bytes") == 0)


def test_too_many_connections_give_a_503(impatient):
    with ExitStack() as stack:
        replies = [read_reply(stack.enter_context(impatient.connect(LIVE))) for _ in range(9)]
    assert replies[0].status == 200 and replies[-1].status == 503 and replies[-1].headers["retry-after"] == "1"


def test_an_export_records_a_memory_need_that_is_quadratic(tmp_path):
    """The quadratic step is not the largest at any size that is tried."""
    footprint = pm.load_graph(pm.export_graph(Pairs(), tmp_path / "pairs.pt2")).signature.footprint
    for count in (1000, 100_000):
        need = max(4 * count**2, 16_384 * count)
        assert need <= footprint.bytes_for(count) <= 3 * need


@pytest.mark.parametrize(
    "operator", [pm.PointWOLF(), pm.RandomSample(1500), pm.Outliers(700), pm.LocalDropout()], ids=repr
)
def test_linear_needs_are_not_taken_for_quadratic_and_counts_are_exact(operator):
    footprint = measure(operator, Signature({}))
    assert 12 * 10**7 <= footprint.bytes_for(10**7) <= 1000 * 10**7
    assert footprint.memory[2] == 0
    assert all(footprint.count_for(count) == operator.output_count(count) for count in (1, 1000, 10**7))
