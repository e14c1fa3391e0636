"""Samples and batches of other frameworks, against the real libraries."""

import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import pointmorph as pm
from pointmorph.adapters.ray_pool import gpu_share
from tests.clouds import blobs, unit_vectors
from tests.scans import CUBE

PIPELINE = pm.Compose(pm.PointWOLF(), pm.Outliers(2), pm.Shuffle())
POINTS = torch.from_numpy(blobs(12, 30))
NORMALS = torch.from_numpy(unit_vectors(POINTS.shape)).float()
PARTS = torch.arange(30, dtype=torch.uint8).repeat(12, 1)
DATASET = TensorDataset(POINTS, torch.arange(12), PARTS)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will create")


def epoch_of(loader):
    """The points of one pass, in the order of the samples' ids."""
    points, ids, _ = map(torch.cat, zip(*loader, strict=True))
    return points[ids.argsort()]


def expected(epoch, seed=7):
    return PIPELINE(POINTS, pm.sample_seeds(seed, epoch, range(12)))


@pytest.mark.parametrize("kind", [torch.as_tensor, np.asarray])
def test_fields_follow_in_every_kind_of_sample(kind):
    want = PIPELINE(pm.Cloud(POINTS, NORMALS, POINTS + 5, PARTS), seed=7)
    points, normals, colours, parts = map(kind, (POINTS, NORMALS, POINTS + 5, PARTS))
    wide, augment = kind(torch.cat([POINTS, POINTS + 5, NORMALS], 2)), pm.Augment(PIPELINE)
    for pick in (slice(None), 0):  # a batch, and a lone sample
        given = {
            "name": "a",
            "color": colours[pick],
            "coord": points[pick],
            "normal": normals[pick],
            "segment": parts[pick],
        }
        named = augment(given, seed=7)
        assert named["name"] == "a" and given["coord"].shape[-2] == 30
        placed = augment((points[pick], normals[pick], colours[pick], parts[pick], "a"), seed=7)
        for got in ([named[key] for key in ("coord", "normal", "color", "segment")], placed[:4]):
            for field, values in zip(got, want, strict=False):
                assert type(field) is type(points)
                np.testing.assert_array_equal(field, values[pick])
        np.testing.assert_array_equal(
            augment(wide[pick], 7), torch.cat([want.points, want.features, want.normals], 2)[pick]
        )


def test_gradients_reach_the_points_and_the_fields():
    points, features = (POINTS[:2].clone().requires_grad_() for _ in range(2))
    result = pm.Augment(pm.Compose(pm.Scale(2, 2), pm.Shuffle()))({"pos": points, "x": features}, seed=7)
    (result["pos"] + result["x"]).sum().backward()
    assert (points.grad == 2).all() and (features.grad == 1).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"batch_size": 1},
        {"batch_size": 5, "num_workers": 3, "multiprocessing_context": "fork"},
        {"batch_size": 4, "num_workers": 2, "multiprocessing_context": "fork", "persistent_workers": True},
        {"batch_size": 3, "num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
    ids=["per sample", "fork", "persistent fork", "persistent spawn"],
)
def test_epochs_differ_and_workers_do_not_matter(settings):
    dataset = copy.deepcopy(pm.AugmentedDataset(DATASET, PIPELINE, seed=7))
    loader = DataLoader(dataset, shuffle=True, **settings)
    for epoch in range(2):  # with no set_epoch
        assert torch.equal(epoch_of(loader), expected(epoch))
    for epoch in (9, 0):
        dataset.set_epoch(epoch)
        assert torch.equal(epoch_of(loader), expected(epoch))


def test_ranks_do_not_matter(monkeypatch):
    def on_rank(rank):
        monkeypatch.setenv("RANK", str(rank))
        return pm.AugmentedDataset(DATASET, PIPELINE, seed=7)

    batches = []
    for rank in range(3):
        dataset = on_rank(rank)
        dataset.set_epoch(4)
        batches += DataLoader(dataset, 2, sampler=DistributedSampler(dataset, 3, rank))
    assert torch.equal(epoch_of(batches), expected(4))


@pytest.mark.parametrize("variable", ["RANK", "SLURM_PROCID", "NODE_RANK", "LOCAL_RANK"])
def test_ranks_that_count_for_themselves_repeat_nothing(variable, monkeypatch):
    first, second = (pm.AugmentedDataset(DATASET, PIPELINE, seed=7) for _ in range(2))
    points = first[5][0]
    monkeypatch.setenv(variable, "1")
    assert not torch.equal(second[5][0], points)


class WithTransform(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return pm.Augment(PIPELINE)(POINTS[0])


@pytest.mark.parametrize("persistent", [False, True])
def test_an_unseeded_transform_repeats_no_draw(persistent):
    loader = DataLoader(
        WithTransform(), 2, num_workers=2, persistent_workers=persistent, multiprocessing_context="fork"
    )
    assert len(torch.cat([*loader, *loader]).unique(dim=0)) == 16


def test_clouds_of_different_sizes():
    clouds = [POINTS[row, :count] for row, count in enumerate([20, 30, 20, 9])]
    (batch,) = DataLoader(pm.AugmentedDataset(clouds, PIPELINE, seed=7), 4, collate_fn=list)
    for got, want in zip(batch, PIPELINE(clouds, pm.sample_seeds(7, 0, range(4))), strict=True):
        assert torch.equal(got, want)


def test_pointcepts_samples_and_batches():
    sample = {"coord": POINTS[0].numpy(), "segment": np.arange(30), "inverse": np.arange(30)}
    result = pm.Augment(PIPELINE)(sample | {"index_valid_keys": ["coord", "color", "segment"]}, seed=7)
    assert len(result["segment"]) == 32 and result["inverse"] is sample["inverse"]

    batch = {"coord": POINTS[0], "segment": PARTS[0].long(), "offset": torch.tensor([10, 30], dtype=torch.int32)}
    result = pm.Augment(PIPELINE)(batch, seed=7)
    want = PIPELINE(
        [pm.Cloud(POINTS[0, part], labels=batch["segment"][part]) for part in (slice(10), slice(10, 30))], 7
    )
    assert result["offset"].tolist() == [12, 34] and result["offset"].dtype == torch.int32
    assert torch.equal(result["coord"], torch.cat([cloud.points for cloud in want]))
    assert torch.equal(result["segment"], torch.cat([cloud.labels for cloud in want]))


def test_each_graph_of_a_batch_has_its_own_draw():
    from torch_geometric.data import Batch, Data

    graphs = [Data(pos=POINTS[0, :n], normal=NORMALS[0, :n], x=PARTS[0, :n], y=torch.tensor([n])) for n in (30, 30, 20)]
    batch = Batch.from_data_list(graphs, follow_batch=["x"])
    result = pm.Augment(PIPELINE)(batch, seed=7)
    assert result.ptr.tolist() == [0, 32, 64, 86] and result.y.tolist() == [30, 30, 20] and len(result.x_batch) == 86
    clouds = PIPELINE([pm.Cloud(graph.pos, graph.normal, labels=graph.x) for graph in graphs], seed=7)
    for got, want in zip(result.to_data_list(), clouds, strict=True):
        assert (
            torch.equal(got.pos, want.points)
            and torch.equal(got.normal, want.normals)
            and torch.equal(got.x, want.labels)
        )
    assert not torch.equal(result[0].pos, result[1].pos) and len(batch.pos) == 80


def test_a_graphs_edges_and_faces_follow_its_points():
    from torch_geometric.data import Data

    edges = torch.combinations(torch.arange(8)).T
    graph = Data(
        pos=torch.tensor(CUBE),
        x=torch.arange(8),
        edge_index=edges,
        edge_attr=edges.T,
        face=torch.tensor([[0], [1], [3]]),
    )
    thinned = pm.Augment(pm.Compose(pm.Dropout(0.5), pm.Shuffle()))(graph, seed=7)
    assert thinned.num_edges == 6 and torch.equal(thinned.x[thinned.edge_index].T, thinned.edge_attr)
    mirrored = pm.Augment(pm.Compose(pm.Flip("x", axis_p=1), pm.Shuffle()))(graph, seed=7)
    assert mirrored.x[mirrored.face].ravel().tolist() == [3, 1, 0] and graph.num_edges == 28


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:::lightning", "ignore:::lightning_utilities")
def test_lightning_augments_training_batches_alone(tmp_path):
    import lightning

    class Recorder(pm.AugmentOnDevice, lightning.LightningModule):
        augment, augment_seed = pm.Augment(PIPELINE), 7

        def training_step(self, batch):
            seen.append(batch)

        def validation_step(self, batch):
            assert torch.equal(batch[0], POINTS)

        def configure_optimizers(self):
            return torch.optim.SGD([torch.zeros(1, requires_grad=True)])

    for dataset, shuffle in ((pm.WithIds(DATASET), True), (DATASET, False)):
        seen = []
        trainer = lightning.Trainer(
            max_epochs=2, accelerator="cpu", logger=False, enable_checkpointing=False, default_root_dir=tmp_path
        )
        trainer.fit(Recorder(), DataLoader(dataset, 5, shuffle=shuffle), DataLoader(dataset, 12))
        assert torch.equal(epoch_of(seen[:3]), expected(0)) and torch.equal(epoch_of(seen[3:]), expected(1))


@pytest.mark.parametrize(("gpus", "workers", "share"), [(0, 8, 0), (8, 4, 1), (2, 4, 0.5), (1, 64, 0.25)])
def test_ray_workers_share_the_gpus(gpus, workers, share):
    assert gpu_share(gpus, workers) == share


@pytest.mark.parametrize("counts", [(20, 30, 9), (30, 30, 30)])
def test_every_cloud_of_a_list_is_augmented(counts):
    clouds = [POINTS[row, :count] for row, count in enumerate(counts)]
    want, module = PIPELINE(clouds, pm.sample_seeds(7, 0, range(3))), pm.AugmentOnDevice()
    module.augment, module.augment_seed = pm.Augment(PIPELINE), 7
    strategy = SimpleNamespace(root_device="cpu")
    module.trainer = SimpleNamespace(training=True, current_epoch=0, global_rank=0, strategy=strategy)
    assert all(map(torch.equal, module.on_after_batch_transfer(clouds, 0), want))
    samples = module.on_after_batch_transfer(list(pm.WithIds([(cloud, 1) for cloud in clouds])), 0)
    assert all(map(torch.equal, (points for points, _ in samples), want))
    pair = module.augment([POINTS[0], NORMALS[0]], seed=7)
    assert torch.equal(pair[1], PIPELINE(pm.Cloud(POINTS[0], NORMALS[0]), seed=7).normals)


def test_what_is_set_on_a_batch_of_graphs_is_kept_or_refused():
    from torch_geometric.data import Batch, Data

    batch = Batch.from_data_list([Data(pos=points) for points in POINTS[:2]])
    batch.x = torch.arange(60)
    assert torch.equal(pm.Augment(pm.Scale())(batch).x, batch.x)
    with pytest.raises(ValueError, match="x cannot follow"):
        pm.Augment(pm.Shuffle())(batch)
    batch.normal = NORMALS[:2].flatten(0, 1)
    with pytest.raises(ValueError, match="normal cannot follow"):
        pm.Augment(pm.Scale())(batch)


def test_a_packed_sample_gets_its_new_offset():
    sample = {"coord": POINTS[0], "offset": torch.tensor([30])}
    result = pm.AugmentedDataset([sample], PIPELINE, seed=7)[0]
    assert result["offset"].tolist() == [32] and torch.equal(result["coord"], expected(0)[0])


def test_one_hot_columns_are_not_normals():
    classes = torch.eye(3).repeat(10, 1)
    assert torch.equal(pm.Augment(pm.PointWOLF())(torch.cat([POINTS[0], classes], 1), seed=7)[:, 3:], classes)


class ByLabels(pm.Operator):
    def required_fields(self):
        return ("labels", "target")

    def augment(self, cloud, seeds):
        return pm.moved(cloud, cloud.points + (cloud.target[:, None] * cloud.labels)[..., None], cloud.normals)


def test_a_pipeline_that_reads_labels_gets_the_samples():
    from torch_geometric.data import Data

    augment, target = pm.Augment(ByLabels()), torch.arange(12)
    want = POINTS + (target[:, None] * PARTS)[..., None]
    assert torch.equal(augment([POINTS, target, PARTS])[0], want)
    assert torch.equal(augment({"points": POINTS[3], "label": 3, "segment": PARTS[3]})["points"], want[3])
    assert torch.equal(augment(Data(pos=POINTS[3], y=target[3:4], seg=PARTS[3])).pos, want[3])
    assert torch.equal(epoch_of(DataLoader(pm.AugmentedDataset(DATASET, ByLabels()), 5)), want)
    with pytest.raises(ValueError, match="needs a whole number for each cloud"):
        augment((POINTS, PARTS))


def test_what_is_no_pipeline_is_refused_with_the_way_to_use_it():
    with pytest.raises(ValueError, match=r"wolf\.onnx names an exported graph.*pm\.load_graph"):
        pm.Augment("wolf.onnx")
    with pytest.raises(TypeError, match=r"got Client.*call it on each batch"):
        pm.AugmentedDataset([], pm.Client("http://127.0.0.1:8000"), seed=7)


def test_the_ray_stage_takes_a_pipeline_as_the_other_adapters_do():
    batch = {"id": np.arange(2), "points": blobs(2, 16)}
    want = pm.load("conventional")(batch["points"], pm.sample_seeds(7, 0, batch["id"]))
    np.testing.assert_array_equal(pm.RayAugment("conventional", seed=7)(batch)["points"], want)
