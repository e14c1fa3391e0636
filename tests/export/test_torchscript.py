"""A torch that has withdrawn TorchScript's public names, as release 2.16 has."""

from pathlib import Path

import pytest
import torch

import pointmorph as pm

STORED = Path(__file__).parents[1] / "stored/graph-v1.pt"


@pytest.fixture(autouse=True)
def withdrawn(monkeypatch):
    for name in ("script", "save", "load"):
        monkeypatch.delattr(torch.jit, name, raising=False)


def test_writing_is_refused_with_the_ways_round(tmp_path):
    with pytest.raises(ModuleNotFoundError, match=r"no longer writes TorchScript: use \.pt2 or \.onnx.*pip install"):
        pm.export_graph(pm.Scale(), tmp_path / "scale.pt")
    assert not list(tmp_path.iterdir())


def test_a_stored_file_opens_for_as_long_as_torch_can_read_it(monkeypatch):
    assert pm.load_graph(STORED).platform == "pytorch_torchscript"
    monkeypatch.delattr("torch.jit._serialization.load")
    with pytest.raises(ModuleNotFoundError, match="no longer opens TorchScript"):
        pm.load_graph(STORED)
