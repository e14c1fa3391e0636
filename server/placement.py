"""Which devices models go on."""

from typing import NamedTuple

from ..export.devices import DeviceError, gpu_number, gpus


class Placement(NamedTuple):
    gpus: list[str]
    required: bool  # whether a model that cannot use them is an error, or else runs on the CPU
    reason: str


def choose_devices(device: str) -> Placement:
    """What `--device` means on this machine. Raises DeviceError if it names a GPU that is not there."""
    if device == "cpu":
        return Placement([], False, "as asked")
    if device == "auto":
        try:
            return Placement(gpus(), False, "NVIDIA's driver shows these GPUs")
        except DeviceError as error:
            return Placement([], False, str(error))
    try:
        numbers = [gpu_number(part.strip()) for part in device.split(",")]
    except ValueError:
        numbers = [None]
    if None in numbers:
        raise ValueError(f"device must be auto, cpu, cuda, or GPUs such as cuda:0,cuda:2; got {device!r}")
    present = gpus()
    wanted = present if device == "cuda" else [f"cuda:{number}" for number in dict.fromkeys(numbers)]
    if missing := [name for name in wanted if name not in present]:
        raise DeviceError(f"CUDA cannot be used: there is no {missing[0]}, only {', '.join(present)}")
    return Placement(wanted, True, "as asked")
