"""The pool of Ray actors that both the `map_batches` stage and `augment --ray` run on."""

import importlib
import math
import sys
from typing import Any


def import_ray() -> Any:
    """Ray with Ray Data, which pointmorph does not install by default."""
    try:
        importlib.import_module("ray.data")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f'{error.name} is not installed; run: pip install "ray[data]"') from None
    return sys.modules["ray"]


def worker_device() -> str:
    """The device that Ray gave this actor."""
    return "cuda" if import_ray().get_gpu_ids() else "cpu"


def map_on_actors(
    dataset: Any,
    worker: type,
    arguments: tuple[Any, ...],
    pipeline: Any,
    workers: int | None,
    gpus: float | None,
    batch_size: int | None,
) -> Any:
    """`dataset.map_batches` over up to `workers` actors. Ray restarts one that dies, and runs its block again.

    Args:
        pipeline: the operator among `arguments`; or None for an exported graph, which runs on the CPU.
        gpus: each actor's share of a GPU. By default the cluster's GPUs are shared out.
    """
    ray = import_ray()
    resources = ray.cluster_resources()
    workers = workers or max(1, int(resources.get("CPU", 1)))
    if gpus is None:
        gpus = gpu_share(resources.get("GPU", 0) if pipeline is not None else 0, workers)
    for module in {type(part).__module__ for part in (() if pipeline is None else pipeline.modules())}:
        if _is_local(module):
            ray.cloudpickle.register_pickle_by_value(sys.modules[module])
    return dataset.map_batches(
        worker,
        fn_constructor_args=arguments,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
        batch_size=batch_size,
        batch_format="numpy",
        num_cpus=0 if gpus else 0.75,  # a whole core each would leave none for the tasks that feed them
        num_gpus=gpus,
    )


def gpu_share(gpus: float, workers: int) -> float:
    """Each worker's share of a GPU. At most four share one, since each holds a CUDA context."""
    return max(0.25, 1 / math.ceil(workers / gpus)) if gpus else 0


def _is_local(module: str) -> bool:
    """Whether a module with a user's operators is not installed, and so has to be sent to the workers."""
    path = getattr(sys.modules.get(module), "__file__", None)
    return bool(path) and module.split(".")[0] not in ("pointmorph", "__main__") and "-packages" not in str(path)
