"""Versions and reloads. `poll` is called by hand, except where a real server is under load."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pointmorph as pm
from pointmorph.server.placement import choose_devices
from pointmorph.server.replies import Refusal
from pointmorph.server.repository import Repository
from pointmorph.server.sources import Sources
from tests.server.harness import eventually, served, write_shift

ORIGIN = {"points": np.zeros((1, 1, 3), np.float32), "seed": np.arange(1)}


def started(*arguments):
    repository = Repository(Sources(arguments), choose_devices("cpu"))
    repository.start(strict=True)
    return repository


def settle(repository):
    repository.poll()
    repository.poll()


def shift(repository, version=None):
    model = repository.find("shift", version)
    return model.instances["cpu"](model.least, ORIGIN)["points_out"][0, 0, 0]


def test_with_no_argument_the_presets_are_found():
    assert list(Sources([]).scan()[0]) == pm.preset_names()


def test_the_newest_version_is_the_default_and_a_change_must_last(tmp_path):
    for version in (2, 10):
        write_shift(tmp_path / f"shift/{version}/model.yaml", version)
    repository = started(tmp_path)
    assert (shift(repository), shift(repository, "2")) == (10, 2)
    write_shift(tmp_path / "shift/11/model.yaml", 11)
    repository.poll()
    assert shift(repository) == 10
    repository.poll()
    assert shift(repository) == 11
    shutil.rmtree(tmp_path / "shift/11")
    settle(repository)
    assert shift(repository) == 10
    shutil.rmtree(tmp_path / "shift")
    settle(repository)
    assert not repository.models


def test_a_broken_version_leaves_the_old_one_serving_even_if_that_is_deleted(tmp_path):
    write_shift(tmp_path / "shift/1/model.yaml", 1)
    repository = started(tmp_path)
    (tmp_path / "shift/1").rename(tmp_path / "shift/2")
    (tmp_path / "shift/2/model.yaml").rename(tmp_path / "shift/2/model.onnx")
    settle(repository)
    assert shift(repository) == 1
    with pytest.raises(Refusal, match="cannot be opened"):
        repository.find("shift", "2")
    with pytest.raises(Refusal, match="version 2 of shift does not load"):
        repository.load("shift")
    (tmp_path / "shift/2/model.onnx").unlink()
    write_shift(tmp_path / "shift/2/model.yaml", 2)
    repository.load("shift")
    assert shift(repository) == 2 and list(repository.models["shift"]) == [2]


def test_a_named_file_is_followed_but_never_lost(tmp_path):
    write_shift(path := tmp_path / "shift.yaml", 1)
    repository = started(path)
    for change, expected in [(lambda: write_shift(path, 2), 2), (lambda: path.write_text("["), 2), (path.unlink, 2)]:
        change()
        settle(repository)
        assert shift(repository) == expected


def test_a_repository_that_vanishes_changes_nothing(tmp_path):
    write_shift(tmp_path / "mount/shift.yaml", 1)
    repository = started(tmp_path / "mount")
    (tmp_path / "mount").rename(tmp_path / "elsewhere")
    settle(repository)
    assert shift(repository) == 1


def test_an_entry_that_cannot_be_read_stays_as_it_was_and_holds_up_no_other(tmp_path, monkeypatch):
    write_shift(tmp_path / "shift/1/model.yaml", 1)
    repository = started(tmp_path)

    def iterdir(folder, allowed=Path.iterdir):
        if folder.name == "shift":  # which no permission would keep from root
            raise PermissionError(folder)
        return allowed(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    write_shift(tmp_path / "other.yaml", 2)
    settle(repository)
    assert shift(repository) == 1 and repository.find("other")


def test_an_unloaded_model_stays_so_until_it_is_loaded(tmp_path):
    write_shift(tmp_path / "shift/1/model.yaml", 1)
    repository = started(tmp_path)
    repository.unload("shift")
    write_shift(tmp_path / "shift/2/model.yaml", 2)
    settle(repository)
    with pytest.raises(Refusal, match="unloaded"):
        repository.find("shift")
    repository.load("shift")
    assert shift(repository) == 2


def test_only_a_named_model_must_load_at_the_start(tmp_path):
    write_shift(tmp_path / "shift.yaml", 1)
    (tmp_path / "broken.yaml").write_text("version: 1\nsteps: [Scael]")
    assert shift(started(tmp_path)) == 1
    with pytest.raises(ValueError, match=r"broken cannot be served.*did you mean 'Scale'"):
        started(tmp_path / "broken.yaml")
    with pytest.raises(ValueError, match="two models would be named 'shift'"):
        started(tmp_path / "shift.yaml", tmp_path / "shift.yaml")
    for misspelt in ("conventionl", tmp_path / "a/long/way/down/conventionl.yaml"):
        with pytest.raises(FileNotFoundError, match="did you mean 'conventional'"):
            started(misspelt)


def test_links_out_of_the_repository_and_hidden_files_are_ignored(tmp_path):
    for name in ("outside/secret/1/model.yaml", "inside/.draft.yaml", "inside/.store/real.yaml"):
        write_shift(tmp_path / name, 1)
    links = {
        "secret": "../outside/secret",
        "file.yaml": "../outside/secret/1/model.yaml",
        "own.yaml": ".store/real.yaml",
    }
    for name, target in links.items():
        (tmp_path / "inside" / name).symlink_to(target)
    found, problems = Sources([tmp_path / "inside"]).scan()
    assert list(found) == ["own"] and len(problems) == 2


def test_a_models_own_folder_is_one_model_and_an_empty_one_is_reported(tmp_path):
    (problem,) = Sources([tmp_path]).scan()[1]
    assert "holds no models" in problem and "NAME/1/model" in problem
    for version in (1, 2):
        write_shift(tmp_path / f"shift/{version}/model.yaml", version)
    repository = started(tmp_path / "shift")
    assert list(repository.models) == ["shift"] and (shift(repository), shift(repository, "1")) == (2, 1)


def test_a_runs_folder_is_a_model_wherever_it_lies(tmp_path):
    for folder in ("one", "two/3"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "run.yaml").touch()
    found, _ = Sources([tmp_path]).scan()
    assert {name: list(versions) for name, versions in found.items()} == {"one": [1], "two": [3]}
    (tmp_path / "one" / "log.csv").touch()
    assert Sources([tmp_path / "one"]).scan()[0]["one"][1].stamp == found["one"][1].stamp


def test_a_run_among_a_models_versions_is_no_model_of_its_own(tmp_path):
    def found():
        return {name: sorted(versions) for name, versions in Sources([tmp_path / "shift"]).scan()[0].items()}

    (tmp_path / "shift/2").mkdir(parents=True)
    (tmp_path / "shift/2/run.yaml").touch()
    assert found() == {"shift": [2]}
    write_shift(tmp_path / "shift/1/model.yaml", 1)
    assert found() == {"shift": [1, 2]}


@pytest.mark.parametrize("name", ["%2E%2E", "..%2Fsource0%2Fwolf", "..%5Cwolf", "wolf%00", "wolf%2F1", "%FF"])
def test_a_name_is_never_a_path(server, name):
    for path in (f"/v2/repository/models/{name}/load", f"/v2/models/{name}/infer", f"/augment/wolf/versions/{name}"):
        assert server.http.post(path).status_code == 404


def test_reloads_under_load_drop_no_request(tmp_path):
    write_shift(tmp_path / "shift/1/model.yaml", 1)
    done = threading.Event()
    with served(tmp_path, "--poll-seconds=0.02") as server, ThreadPoolExecutor(2) as pool:

        def call():
            seen = []
            while not done.is_set():
                reply = server.http.post("/augment/shift", json=[[0, 0, 0]])
                assert reply.json() == [[int(reply.headers["pointmorph-model-version"])] * 3]
                seen.append(reply.json()[0][0])
            return seen

        callers = [pool.submit(call) for _ in range(2)]
        try:
            for version in (2, 3, 4):
                write_shift(tmp_path / f"shift/{version}/model.yaml", version)
                shutil.rmtree(tmp_path / f"shift/{version - 1}")
                eventually(lambda version=version: server.metric("requests_total", version=str(version), status="200"))
        finally:
            done.set()
        histories = [caller.result() for caller in callers]
        assert all(seen == sorted(seen) for seen in histories) and {*histories[0], *histories[1]} >= {2, 3, 4}
