import sys

import pytest
import torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def without_gpu(monkeypatch):
    """Makes `device: auto` the CPU, here and in new processes. Only there do runs repeat to the bit."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def loopback(monkeypatch):
    """Gloo would otherwise use whatever address the machine's name stands for."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
