"""The doctor on this machine, and on ones with common faults."""

import pytest
import torch

from pointmorph import doctor
from pointmorph.engine import triton_kernels


@pytest.fixture
def unusable_gpu(monkeypatch):
    monkeypatch.setattr(doctor, "gpus", lambda: ["cuda:0"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def installed(monkeypatch, *packages):
    monkeypatch.setattr(doctor, "_version", lambda package: "1.0" if package in packages else None)


def test_a_sound_installation_passes(capsys):
    assert doctor.run_doctor() == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    for start in (f"torch ok {torch.__version__}", "CPU kernels ok Numba", "onnxruntime ok"):
        assert any(line.startswith(start) for line in lines)


def test_cpu_builds_beside_a_gpu_get_remedies(unusable_gpu, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    installed(monkeypatch, "onnxruntime")
    findings = doctor.examine()
    assert "CUDA build" in findings["torch on CUDA"].remedy
    assert "pip install onnxruntime-gpu" in findings["onnxruntime on CUDA"].remedy


def test_a_driver_that_torch_cannot_use_is_broken(unusable_gpu, monkeypatch, capsys):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert doctor.run_doctor() == 1
    assert "-> update the driver" in capsys.readouterr().out


def test_two_onnxruntimes_are_broken(monkeypatch):
    installed(monkeypatch, "onnxruntime", "onnxruntime-gpu")
    status, detail, remedy = doctor.examine()["onnxruntime"]
    assert status == "broken" and "both installed" in detail and "pip uninstall" in remedy


def test_a_misspelt_kernel_is_named(monkeypatch):
    monkeypatch.setattr(triton_kernels, "defaults", triton_kernels.defaults.__wrapped__)
    monkeypatch.setenv("POINTMORPH_TRITON", "blnd")
    status, detail, _ = doctor.examine()["CUDA kernels"]
    assert status == "broken" and "no Triton kernel 'blnd'" in detail
