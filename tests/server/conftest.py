from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import pointmorph as pm
from tests.processes import run
from tests.server.harness import PRESET, eventually, raw_infer, read_reply, served
from tests.server.operators import HOLD, Gate, Hungry, Mixer, Pairs


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):  # they share their servers
            item.add_marker(pytest.mark.xdist_group("server"))


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A repository as `export --triton` writes it, with a model of every other kind beside that one."""
    folder = tmp_path_factory.mktemp("repository")
    pm.save(pm.load(PRESET), source := tmp_path_factory.mktemp("source") / "wolf.yaml")
    result = run("export", source, "--triton", folder)
    assert result.returncode == 0, result.stderr
    pm.save(pm.load(PRESET), folder / "saved.yaml")
    pm.save(pm.Compose(pm.Dropout(), pm.Outliers(3)), folder / "thinned.yaml")
    pm.export_graph(PRESET, folder / "scripted.pt", fields="labels,index")
    pm.export_graph(pm.Compose(pm.Scale()), folder / "program.pt2")
    return folder


@pytest.fixture(scope="session")
def onnx_file(repository):
    return repository / "wolf" / "1" / "model.onnx"


@pytest.fixture(scope="session")
def server(repository):
    with served(PRESET, repository) as server:
        yield server


@pytest.fixture(scope="session")
def gate_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate")
    pm.save(pm.Compose(Gate(str(folder))), folder / "gate.yaml")
    pm.save(pm.Compose(Hungry()), folder / "hungry.yaml")
    pm.save(pm.Compose(Mixer()), folder / "mixer.yaml")
    pm.save(pm.Compose(Pairs()), folder / "pairs.yaml")
    pm.save(pm.Compose(pm.RandomSample(100_000)), folder / "dense.yaml")
    return folder


@pytest.fixture(scope="session")
def tight(gate_folder):
    """A server with one compute thread and small limits."""
    limits = {"body-mib": 2, "json-mib": 1, "points": 100_000, "output-mib": 16, "memory-mib": 512, "queued-mib": 4}
    options = [f"--max-{name}={value}" for name, value in limits.items()]
    with served(gate_folder, *options, "--threads=1", "--access-log", "--import=tests.server.operators") as server:
        yield server


@pytest.fixture
def held(gate_folder):
    """For the length of a block, keeps a compute thread of a server that has the model `gate` busy."""

    @contextmanager
    def hold(server):
        (gate_folder / "entered").unlink(missing_ok=True)
        (gate_folder / "closed").touch()
        with server.connect(raw_infer("gate", points=np.full((1, 1, 3), HOLD, np.float32))) as connection:
            try:
                eventually((gate_folder / "entered").exists)
                yield
            finally:
                (gate_folder / "closed").unlink()
            assert read_reply(connection).status == 200

    return hold
