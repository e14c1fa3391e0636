"""Merging. The server's one thread is held while requests gather, so nothing here depends on timing."""

import asyncio
import threading
from contextlib import ExitStack

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.export.signature import Signature
from pointmorph.export.triton import _config
from pointmorph.server.admission import Cost
from pointmorph.server.batching import Batcher, Job
from pointmorph.server.models import Model, load_model
from pointmorph.server.placement import choose_devices
from pointmorph.server.statistics import Statistics
from tests.clouds import blobs
from tests.server.harness import eventually, first_output, raw_infer, read_reply, served
from tests.server.operators import BREAK, ROOM, DeclaredMixer, Mixer


@pytest.fixture
def gathered(held):
    """Sends requests that are all waiting by the time that the server can compute any, and gives their replies."""

    def gather(server, requests):
        with ExitStack() as stack:
            with held(server):
                connections = [stack.enter_context(server.connect(request)) for request in requests]
                eventually(lambda: server.metric("queued_requests") == len(requests))
            return [read_reply(connection) for connection in connections]

    return gather


def test_requests_of_one_shape_are_merged(tight, gathered):
    clouds = [blobs(1 + seed % 3, 10 + seed % 2, seed) for seed in range(12)]
    before = tight.metric("batches_total", model="gate")
    for points, reply in zip(clouds, gathered(tight, [raw_infer("gate", points=p) for p in clouds]), strict=True):
        np.testing.assert_array_equal(first_output(reply), points + 1)
    assert tight.metric("batches_total", model="gate") - before == 3  # the one that was held, and one for each N


def test_a_reply_has_the_same_bits_merged_as_alone(gate_folder, repository, gathered):
    models = [gate_folder / "gate.yaml", repository]
    with served(*models, "--threads=1", "--import=tests.server.operators") as server:
        for model in ("saved", "wolf", "program"):
            inputs = [(blobs(1 + seed % 3, 333, seed), pm.seeds(seed, 1 + seed % 3)) for seed in range(9)]
            replies = gathered(server, [raw_infer(model, points=points, seed=seeds) for points, seeds in inputs])
            assert server.metric("batches_total", model=model) == 1
            with pm.Client(server.url, model) as alone:
                for (points, seeds), reply in zip(inputs, replies, strict=True):
                    np.testing.assert_array_equal(first_output(reply), alone(points, seeds))


def test_a_bad_request_fails_alone(tight, gathered):
    good = blobs(2, 10)
    with tight.connect(raw_infer("gate", points=good)) as first:  # so that later ones get as far as the batch
        read_reply(first)
    spoilt = good.copy()
    spoilt[1, 4, 0] = np.nan
    requests = [raw_infer("gate", points=points) for points in (good, spoilt, np.full_like(good, BREAK), good)]
    before, nan, broken, after = gathered(tight, requests)
    for reply in (before, after):
        np.testing.assert_array_equal(first_output(reply), good + 1)
    assert nan.status == 400 and b"x of point 4 of cloud 1 is NaN" in nan.content
    assert broken.status == 500 and b"secret" not in broken.content
    assert "a secret detail" in tight.events("request failed")[-1]["traceback"]


def test_requests_that_run_out_of_memory_together_succeed_apart(tight, gathered):
    clouds = [blobs(1, ROOM // 2, seed) for seed in range(3)]
    for points, reply in zip(clouds, gathered(tight, [raw_infer("hungry", points=p) for p in clouds]), strict=True):
        np.testing.assert_array_equal(first_output(reply), points + 1)
    assert tight.events("out of memory")[-1]["requests"] == 3


def test_only_the_request_that_cannot_fit_fails(tight, gathered):
    small, many, huge = blobs(1, ROOM // 2), blobs(5, ROOM // 2), blobs(2, ROOM + 1)
    replies = gathered(tight, [raw_infer("hungry", points=points) for points in (small, many, huge, small)])
    refused = replies.pop(2)
    assert refused.status == 503 and "cpu ran out of memory for 1 × 20,001 points" in refused.content.decode()
    for points, reply in zip((small, many, small), replies, strict=True):
        np.testing.assert_array_equal(first_output(reply), points + 1)
    with pm.Client(tight.url, "hungry") as client:
        np.testing.assert_array_equal(client(small), small + 1)
    assert tight.metric("queued_requests") == 0


def test_a_model_that_mixes_clouds_is_never_merged(tight, gathered):
    clouds = [blobs(2, 10, seed) for seed in range(3)]
    for points, reply in zip(clouds, gathered(tight, [raw_infer("mixer", points=p) for p in clouds]), strict=True):
        np.testing.assert_array_equal(first_output(reply), (points + points[::-1]) / 2)


def test_a_mixer_that_says_so_is_neither_merged_nor_split(tmp_path):
    path = pm.export_graph(pm.Compose(pm.Compose(DeclaredMixer())), tmp_path / "mixer.pt")
    model = load_model("mixer", 1, path, choose_devices("cpu"))
    assert not model.mergeable and not model.divisible
    assert "dynamic_batching" in _config("plain", Signature({})).keys() - _config("mixer", model.least).keys()


@pytest.mark.parametrize("place", range(4))  # which decides its seeds
def test_the_trial_finds_a_mixer_that_seldom_acts(tmp_path, place):
    pipeline = pm.Compose(*[pm.Translate() for _ in range(place)], Mixer(p=0.1))
    assert not load_model("mixer", 1, tmp_path, choose_devices("cpu"), lambda _: pipeline).mergeable


def test_work_for_a_client_that_has_gone_is_dropped(tight, held):
    before = tight.metric("clouds_total", model="gate"), tight.metric("requests_total", status="499")
    with held(tight):
        with (
            tight.connect(raw_infer("gate", points=blobs(5, 10))),
            tight.connect(raw_infer("gate", points=blobs(9, 9000))),
        ):
            eventually(lambda: tight.metric("queued_requests") == 2)
        eventually(lambda: tight.metric("queued_requests") == 0 and tight.metric("queued_bytes") < 1000)
    eventually(lambda: tight.metric("requests_total", status="499") == before[1] + 2)
    assert tight.metric("clouds_total", model="gate") == before[0] + 1
    assert tight.metric("queued_bytes") == 0


def run_jobs(threads, instances, memories, limit, once_started=lambda _: None):
    """Submits a job for each of `memories` in one turn of the loop, straight to a batcher."""

    async def submit():
        batcher, signature = Batcher(threads, limit, Statistics()), Signature({})
        model = Model("model", 1, "test", [signature], instances)
        inputs = {"points": blobs(1, 1), "seed": np.arange(1)}
        jobs = [Job(model, Cost(signature, (), 1, 1, memory, 0, 0), inputs, lambda: False) for memory in memories]
        outcomes = asyncio.gather(*map(batcher.submit, jobs))
        await asyncio.sleep(0)
        once_started(batcher)
        return await outcomes

    return asyncio.run(submit())


def test_batches_together_stay_within_the_memory_limit():
    sizes, release = [], threading.Event()

    def instance(_, inputs):
        assert release.wait(60)
        sizes.append(len(inputs["points"]))
        return {"points_out": inputs["points"]}

    def while_blocked(batcher):
        waiting = batcher.waiting
        release.set()
        assert waiting == 5  # though three threads are free

    outcomes = run_jobs({"cpu": 4}, {"cpu": instance}, [2**30] * 7 + [3 * 2**30], 3 * 2**30, while_blocked)
    assert sizes == [3, 3, 1, 1] and all(isinstance(outcome, dict) for outcome in outcomes)


def test_a_request_in_parts_stops_once_its_client_has_gone():
    parts, signature = [], Signature({})
    model = Model("model", 1, "test", [signature], {"cpu": lambda _, inputs: parts.append(inputs) or inputs})
    inputs = {"points": blobs(5, 1), "seed": np.arange(5)}
    job = Job(model, Cost(signature, (), 5, 1, 1, 0, 0), inputs, lambda: len(parts) == 2)

    async def submit():
        return await Batcher({"cpu": 1}, 1, Statistics()).submit(job)

    assert asyncio.run(submit()).status == 499 and len(parts) == 2


def test_a_request_that_another_batch_crowded_out_runs_again_alone():
    both_running, requeued, events = threading.Barrier(2, timeout=60), threading.Event(), []

    def instance(_, inputs):
        if "crowded" in events:
            events.append("retried")
        elif both_running.wait():
            events.append("crowded")
            raise MemoryError
        else:
            assert requeued.wait(60)
            events.append("made room")
        return inputs

    async def submit():
        batcher, signature = Batcher({"cuda:0": 2}, 2**32, Statistics()), Signature({})
        model = Model("model", 1, "test", [signature], {"cuda:0": instance}, mergeable=False)
        cost = Cost(signature, (), 1, 1, 2**30, 0, 0)
        outcomes = [batcher.submit(Job(model, cost, {"points": blobs(1, 1)}, lambda: False)) for _ in range(2)]
        await asyncio.to_thread(eventually, lambda: events and batcher.waiting == 1)
        requeued.set()
        return await asyncio.gather(*outcomes)

    assert all(isinstance(outcome, dict) for outcome in asyncio.run(submit()))
    assert events == ["crowded", "made room", "retried"]


@pytest.mark.parametrize(("divisible", "tried"), [(True, [5, 5, 3, 2, 1]), (False, [5, 5])])
def test_clouds_are_halved_for_memory_unless_they_are_mixed(divisible, tried):
    sizes, signature = [], Signature({})

    def instance(_, inputs):
        sizes.append(len(inputs["points"]))
        raise MemoryError

    async def submit():
        model = Model("model", 1, "test", [signature], {"cpu": instance}, divisible=divisible)
        job = Job(model, Cost(signature, (), 5, 5, 1, 0, 0), {"points": blobs(5, 1), "seed": np.arange(5)}, bool)
        return await Batcher({"cpu": 1}, 100, Statistics()).submit(job)

    assert asyncio.run(submit()).status == 503 and sizes == tried


def test_every_gpu_gets_work():
    all_busy, devices = threading.Barrier(3, timeout=60), ["cuda:0", "cuda:1", "cuda:2"]
    instances = {name: lambda _, inputs, name=name: (all_busy.wait(), {"device": name})[1] for name in devices}
    outcomes = run_jobs(dict.fromkeys(devices, 2), instances, [2**30] * 3, limit=2**30)
    assert sorted(outcome["device"] for outcome in outcomes) == devices
