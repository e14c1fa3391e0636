"""`pointmorph doctor`: which devices, providers and kernels are usable, and how to mend what is not."""

import importlib.metadata
import platform
import tempfile
import textwrap
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from .engine import triton_kernels
from .export.devices import DeviceError, gpus
from .export.runtime import onnxruntime, open_session

Status = Literal["ok", "absent", "broken"]

_REINSTALL_RUNTIME = "pip uninstall onnxruntime onnxruntime-gpu, then pip install {}"


class Finding(NamedTuple):
    """Something is "absent" if it is merely not there, and "broken" if it is there and does not work."""

    status: Status
    detail: str
    remedy: str = ""


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _has_gpu() -> bool:
    return _driver().status == "ok"


def _try_pipeline(device: str) -> None:
    """Raises unless a pipeline on `device`, with the kernels that are on, gives what its definition does on the CPU."""
    import torch

    from .engine.operators import PointWOLF
    from .engine.primitives.dispatch import unfused

    points = torch.rand(2, 256, 3, generator=torch.Generator().manual_seed(0))
    got = PointWOLF()(points.to(device), 7).cpu()
    with unfused():
        torch.testing.assert_close(got, PointWOLF()(points, 7), rtol=0, atol=2e-5)


def _torch() -> Finding:
    import torch

    return Finding("ok", f"{torch.__version__}, on Python {platform.python_version()}")


def _numba(try_kernels: bool) -> Finding:
    import numba

    from .engine.kernels.draws import keys_of

    if try_kernels:
        _try_pipeline("cpu")
    if getattr(keys_of, "stats").cache_path is None:  # noqa: B009 (the kernel is typed as a plain function)
        detail = f"Numba {numba.__version__} has nowhere to keep them, so each process compiles them again"
        return Finding("ok", detail, "set NUMBA_CACHE_DIR to a folder that can be written")
    return Finding("ok", f"Numba {numba.__version__}")


def _driver() -> Finding:
    try:
        return Finding("ok", f"it shows {', '.join(gpus())}")
    except DeviceError as error:
        remedy = "with an NVIDIA GPU: install its driver, check CUDA_VISIBLE_DEVICES, and give Docker `--gpus all`"
        return Finding("absent", str(error), remedy)


def _torch_cuda() -> Finding:
    import torch

    from .engine.primitives.dispatch import unfused

    if torch.version.cuda is None:
        return Finding("absent", "this torch is built without CUDA", "install a CUDA build of torch" * _has_gpu())
    if not torch.cuda.is_available():
        if not _has_gpu():
            return Finding("absent", f"built for CUDA {torch.version.cuda}, but there is no GPU")
        raise DeviceError(f"torch, built for CUDA {torch.version.cuda}, cannot use the GPU that the driver shows")
    names = []
    for number in range(torch.cuda.device_count()):
        with unfused():
            _try_pipeline(f"cuda:{number}")
        gpu = torch.cuda.get_device_properties(number)
        names.append(f"cuda:{number} is {gpu.name} (sm_{gpu.major}{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB)")
    return Finding("ok", f"CUDA {torch.version.cuda}; {'; '.join(names)}")


def _triton(try_kernels: bool) -> Finding:
    import torch

    from .engine.primitives.dispatch import using_triton

    active, usable = triton_kernels.defaults(), torch.cuda.is_available()
    if not triton_kernels.is_installed():
        return Finding("absent", "Triton is not installed", "install torch's CUDA build for Linux" * usable)
    if not usable:
        return Finding("absent", f"Triton {_version('triton')} has no GPU to run on")
    if try_kernels:
        with using_triton():
            _try_pipeline("cuda")
    detail = f"Triton {_version('triton')}; {len(active)} of {len(triton_kernels.KERNELS)} kernels are on"
    remedy = f"the tensor definitions stand in for the rest; {triton_kernels.VARIABLE}=all turns on even unproven ones"
    return Finding("ok", detail, remedy * (active != triton_kernels.KERNELS))


def _open_a_graph(device: str) -> None:
    from onnx import TensorProto, helper

    given, result = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "probe", given, result)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "probe.onnx").write_bytes(model.SerializeToString())
        open_session(path, 1, device)


def _onnx_cpu() -> Finding:
    if _version("onnxruntime") and _version("onnxruntime-gpu"):
        raise ImportError("onnxruntime and onnxruntime-gpu are both installed, and overwrite each other's files")
    try:
        version = onnxruntime().__version__
    except ModuleNotFoundError:
        return Finding("absent", "it is not installed", "for ONNX files, pip install onnxruntime or onnxruntime-gpu")
    _open_a_graph("cpu")
    return Finding("ok", version)


def _onnx_cuda() -> Finding:
    if not _has_gpu():
        return Finding("absent", "there is no GPU")
    if not _version("onnxruntime-gpu"):
        return Finding("absent", "onnxruntime-gpu is not installed", _REINSTALL_RUNTIME.format("onnxruntime-gpu"))
    _open_a_graph("cuda")
    return Finding("ok", "its CUDA provider opens a graph")


def _guarded(probe: Callable[[], Finding], remedy: str) -> Finding:
    try:
        return probe()
    except Exception as error:  # drivers, compilers and runtimes share no narrower base class
        return Finding("broken", textwrap.shorten(f"{type(error).__name__}: {error}", 400), remedy)


def examine(*, try_kernels: bool = True) -> dict[str, Finding]:
    """What works on this machine, by subject. With `try_kernels`, a few kernels are compiled and run."""
    probes: Iterable[tuple[str, Callable[[], Finding], str]] = [
        ("torch", _torch, "pip install --force-reinstall torch"),
        ("CPU kernels", partial(_numba, try_kernels), "pip install --upgrade numba, with a NumPy that it supports"),
        ("NVIDIA driver", _driver, "install it again"),
        ("torch on CUDA", _torch_cuda, "update the driver, or install a torch whose CUDA suits the driver and the GPU"),
        (
            "CUDA kernels",
            partial(_triton, try_kernels),
            f"Triton needs a C compiler and Python's headers; {triton_kernels.VARIABLE}=none does without it",
        ),
        ("onnxruntime", _onnx_cpu, _REINSTALL_RUNTIME.format("one of them")),
        ("onnxruntime on CUDA", _onnx_cuda, "pip install 'onnxruntime-gpu[cuda,cudnn]'"),
    ]
    return {subject: _guarded(probe, remedy) for subject, probe, remedy in probes}


def describe(findings: dict[str, Finding]) -> str:
    width = max(map(len, findings))
    lines = []
    for subject, (status, detail, remedy) in findings.items():
        lines.append(f"{subject:{width}}  {status:6}  {detail}")
        if remedy:
            lines.append(f"{'':{width}}  {'':6}  -> {remedy}")
    return "\n".join(lines)


def run_doctor() -> int:
    """Prints the findings. Returns the exit status: 1 if anything that is installed is broken, else 0."""
    findings = examine()
    print(describe(findings))
    return int(any(finding.status == "broken" for finding in findings.values()))
