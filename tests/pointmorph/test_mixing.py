"""Mixers through adapters, files, previews, graphs and the server: each does it right, or says why it cannot."""

import numpy as np
import pytest
import torch

import pointmorph as pm
from pointmorph.engine.files.augment import augment_file
from pointmorph.engine.presets import find_pipeline
from pointmorph.export.signature import ANY_CLASSES
from pointmorph.preview import _draw, save_preview
from pointmorph.server.models import load_model
from pointmorph.server.placement import choose_devices
from pointmorph.server.serving import serving
from pointmorph.transforms import as_transform
from tests.clouds import assert_same_points, blobs, unit_vectors

POINTS, CLASSES = blobs(6, 40), np.arange(6)
SOFT = np.eye(6, dtype=np.float32)
MIXER = pm.RSMix(classes=6)


@pytest.mark.parametrize("kind", [np.asarray, torch.from_numpy])
def test_augment_mixes_a_collated_batch_with_all_that_it_holds(kind):
    pipeline = pm.Compose(MIXER, pm.Outliers(2))
    normals, colours, parts = unit_vectors(POINTS.shape), blobs(6, 40, 1), np.arange(240).reshape(6, 40)
    want = pipeline(pm.Cloud(POINTS, normals, colours, parts, CLASSES), 7)
    batch = {
        "pos": POINTS,
        "id": CLASSES,
        "normal": normals,
        "colour": colours,
        "seg": parts,
        "label": CLASSES[:, None],
    }
    out = pm.Augment(pipeline)({name: kind(values) for name, values in batch.items()}, 7)
    for name, values in zip(["pos", "normal", "colour", "seg", "label", "id"], [*want[:5], CLASSES], strict=True):
        np.testing.assert_array_equal(out[name], values, name)

    wide, target = pm.Augment(pipeline)([kind(np.dstack([POINTS, colours])), kind(SOFT)], 7)
    np.testing.assert_array_equal(wide, np.dstack([want.points, want.features]))
    np.testing.assert_array_equal(target, want.target)
    np.testing.assert_array_equal(pm.Augment(pipeline)(kind(POINTS), 7), want.points)


def test_augment_refuses_to_leave_what_may_be_a_target_unmixed():
    with pytest.raises(ValueError, match="which of category"):
        pm.Augment(MIXER)({"points": POINTS, "category": CLASSES})


@pytest.mark.parametrize(
    "use",
    [
        lambda: pm.Augment(MIXER)((POINTS[0], 3)),
        lambda: pm.Augment(MIXER)(list(zip(POINTS, CLASSES, strict=True))),
        lambda: pm.Augment(MIXER)({"coord": POINTS.reshape(-1, 3), "offset": 40 * (CLASSES + 1)}),
        lambda: pm.AugmentedDataset(POINTS, "wolfmix"),
        lambda: pm.augment_dataset(None, "wolfmix", seed=7),
        lambda: pm.RayAugment(pm.Augment(MIXER), 7),
    ],
    ids=["sample", "list", "packed", "data-set", "ray", "ray-stage"],
)
def test_adapters_that_take_clouds_one_by_one_refuse(use):
    with pytest.raises(ValueError, match="one by one"):
        use()


def test_files_are_refused_before_anything_is_written(tmp_path):
    np.save(tmp_path / "in.npy", POINTS)
    graph = pm.export_graph(MIXER, tmp_path / "mixer.pt")
    for use in (
        lambda: augment_file(as_transform("wolfmix"), tmp_path / "in.npy", tmp_path / "out.npy", seed=7),
        lambda: augment_file(as_transform(graph), tmp_path / "in.npy", tmp_path / "out.npy", seed=7),
        lambda: pm.augment_files("wolfmix", tmp_path, tmp_path / "out"),
        lambda: MIXER(pm.read(tmp_path / "in.npy")),
    ):
        with pytest.raises(ValueError, match="cannot augment a file"):
            use()
    assert {path.name for path in tmp_path.iterdir()} == {"in.npy", "mixer.pt"}


def test_a_preview_mixes_the_clouds_that_it_shows(tmp_path):
    transform, want = as_transform(MIXER), MIXER(pm.Cloud(POINTS.astype(np.float64)), 7)
    points, index = zip(*_draw(transform, list(map(pm.Scan, POINTS)), pm.seeds(7, 6)), strict=True)
    np.testing.assert_array_equal(points, want.points)
    np.testing.assert_array_equal(index, want.index)
    with pytest.raises(ValueError, match="two or more"):
        save_preview(transform, [pm.Scan(POINTS[0])], tmp_path / "lone.png", seed=7, draws=2, overwrite=False)


@pytest.mark.parametrize("suffix", ["pt", "pt2", "onnx"])
def test_a_graph_mixes_soft_targets_of_any_width_and_is_never_merged(suffix, tmp_path):
    path = pm.export_graph("wolfmix", tmp_path / f"mix.{suffix}", fields="target")
    graph = pm.load_graph(path, threads=1)
    assert graph.signature.mixed_classes == ANY_CLASSES
    for target in (SOFT, SOFT[:, :1]):
        out = graph.run({"points": POINTS, "seed": pm.seeds(7, 6), "target": target})
        want = pm.load("wolfmix")(pm.Cloud(POINTS, target=target), 7)
        assert_same_points(out["points_out"], want.points)
        np.testing.assert_array_equal(out["target_out"], want.target, strict=True)
    with pytest.raises(ValueError, match="target must be float32"):
        graph.run({"points": POINTS, "seed": pm.seeds(7, 6), "target": CLASSES})
    model = load_model("mix", 1, path, choose_devices("cpu"))
    assert not model.mergeable and not model.divisible


def test_a_graph_checks_class_numbers_and_pairs_a_lone_cloud_with_itself(tmp_path):
    graph = pm.load_graph(pm.export_graph(pm.PointCutMix(classes=6), tmp_path / "mixer.pt", fields="target"))
    out = graph.run({"points": POINTS[:1], "seed": pm.seeds(7, 1), "target": CLASSES[2:3]})
    np.testing.assert_array_equal(out["points_out"], POINTS[:1])
    np.testing.assert_array_equal(out["target_out"], SOFT[2:3])
    with pytest.raises(ValueError, match="0 to 5"):
        graph.run({"points": POINTS, "seed": pm.seeds(7, 6), "target": CLASSES + 1})


def test_the_server_gives_each_request_what_python_gives_its_batch():
    cloud = pm.Cloud(POINTS, target=SOFT)
    assert not load_model("wolfmix", 1, find_pipeline("wolfmix"), choose_devices("cpu")).mergeable
    with serving("wolfmix") as url, pm.Client(url, "wolfmix") as client:
        out, want = client(cloud, 7), pm.load("wolfmix")(cloud, 7)
    np.testing.assert_array_equal(out.points, want.points)
    np.testing.assert_array_equal(out.target, want.target)
