"""Pipeline files: round trips, the released format, and messages."""

from pathlib import Path

import numpy as np
import pytest
import torch

import pointmorph as pm
from tests.cases import CASES, Twist
from tests.clouds import assert_same_points, blobs

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("name", CASES)
def test_a_saved_pipeline_gives_the_same_clouds(name, tmp_path):
    pipeline, points = pm.Compose(CASES[name], pm.Rotate(), up="z", p=1), blobs(8, 40)
    pm.save(pipeline, tmp_path / "p.yaml")
    np.testing.assert_array_equal(pm.load(tmp_path / "p.yaml")(points, seed=1), pipeline(points, seed=1))


def test_a_version_1_file_keeps_giving_the_same_clouds():
    stored = np.load(STORED / "pipeline-v1.npz")
    assert_same_points(pm.load(STORED / "pipeline-v1.yaml")(stored["points"], seed=7), stored["points_out"], 1e-10)


@pytest.mark.parametrize(
    ("preset", "bandwidth", "degrees", "shift"),
    [("modelnet40", 0.5, 10, 0.25), ("shapenetpart", 0.3, 15, 1), ("scanobjectnn", 0.3, 30, 1)],
)
def test_presets_have_the_papers_ranges(preset, bandwidth, degrees, shift):
    warp = pm.PointWOLF(bandwidth=bandwidth, degrees=degrees, shift=shift)
    written = pm.Compose(warp, pm.Scale(2 / 3, 1.5), pm.Translate(0.2), frame="object", up="y")
    np.testing.assert_array_equal(pm.load(f"pointwolf-{preset}")(blobs(4, 50), seed=7), written(blobs(4, 50), seed=7))


def test_files_as_people_write_them(tmp_path):
    text = "\ufeff# mine\r\nversion: 1\r\n\r\nsteps:\r\n- Shuffle\r\n- Twist:\r\n- &j {Jitter: {std: 1e-3}}\r\n- *j\r\n"
    (tmp_path / "p.YML").write_bytes(text.encode())
    assert repr(pm.load(tmp_path / "p.YML")) == repr(pm.Compose(pm.Shuffle(), Twist(), *[pm.Jitter(0.001)] * 2))


BOMB = "a0: &a0 [1, 1, 1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}, *a{i}]\n" for i in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\nsteps: [PointWolf]", r"steps\[0\]: unknown operator 'PointWolf': did you mean 'PointWOLF'"),
        ("version: 1\nsteps: [__main__.Wring]", r"'__main__.Wring'\. An operator of your own must be imported"),
        ("version: 1\nsteps: [pm.Jitter]", "did you mean 'Jitter'"),
        ("version: 1\nsteps: [Flip, {OneOf: {steps: [{Jitter: {stdd: 1}}]}}]", r"steps\[1\].steps\[0\].*'stdd'.*'std'"),
        ("version: 1\nsteps: [{Rotate: {axis: eular}}]", "axis='eular' is not valid: did you mean 'euler'"),
        ("version: 1\nsteps: [{Rotate: 30}]", "key: value"),
        ("version: 1\nsteps: [RandomSample]", "missing a required argument: 'count'"),
        ("version: 1\nsteps:\n- Scale:\n  low: 1", "indented under it"),
        ("version: 1\nstep: []", "unknown key 'step': did you mean 'steps'"),
        ("version: 1", "'steps' must be given"),
        ("steps: []", "'version' is missing"),
        ("version: 2\nsteps: []\nnovelty: 1", "reads only version 1"),
        ("version: 1\nup: y\nup: z\nsteps: []", "line 3: the key 'up' appears twice"),
        ("", "expected a mapping"),
        ("steps: [", "not valid YAML"),
        ("steps: !!python/object/apply:print [1]", "not valid YAML"),
        pytest.param("[" * 5000, "levels deep", id="deep"),
        pytest.param(BOMB, "more than 20,000 values", id="aliases"),
        ("version: 1\nsteps: &s [{Compose: {steps: *s}}]", "more than 20,000 values"),
        pytest.param("#" * 2_000_000, "larger than", id="large"),
    ],
)
def test_errors_name_the_file_and_the_key(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(ValueError, match=f"bad.yaml: .*{message}"):
        pm.load(tmp_path / "bad.yaml")


def test_a_mistyped_preset_gets_a_suggestion():
    with pytest.raises(FileNotFoundError, match="did you mean 'pointwolf-modelnet40'"):
        pm.load("pointwolf_modelnet")


def test_save_refuses_what_a_file_would_lose(tmp_path):
    learned = pm.Scale()
    learned.bounds = torch.nn.Parameter(learned.bounds)
    with pytest.raises(ValueError, match="has no tensor"):
        pm.save(pm.Compose(learned), tmp_path / "p.yaml")
    assert not list(tmp_path.iterdir())


def test_a_misspelt_preset_is_recognised_in_any_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="did you mean 'conventional'"):
        pm.load(tmp_path / ("long-" * 20) / "conventionl")
