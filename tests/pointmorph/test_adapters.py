"""Samples and batches of other frameworks, against the real libraries."""

import copy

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
    assert not torch.equal(on_rank(0)[5][0], on_rank(1)[5][0])  # ranks that count for themselves repeat nothing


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
