"""NVIDIA Triton, with dynamic batching, doing nothing and running `baseline.py`. It runs in its own environment."""

import os
import sys
import sysconfig
from typing import Any

import numpy as np
from pytriton.decorators import batch
from pytriton.model_config import ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig

from ..baseline import pointwolf


@batch
def echo(points: Any, seed: Any) -> dict[str, Any]:
    return {"points_out": points}


@batch
def baseline(points: Any, seed: Any) -> dict[str, Any]:
    clouds = [pointwolf(cloud, np.random.default_rng(own)) for cloud, own in zip(points, seed, strict=True)]
    return {"points_out": np.stack(clouds)}


if __name__ == "__main__":
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")  # or Triton may embed another libpython
    config = TritonConfig(http_address="127.0.0.1", http_port=int(sys.argv[1]), allow_grpc=False, allow_metrics=False)
    with Triton(config=config) as triton:
        for name, function in {"echo": echo, "baseline": baseline}.items():
            triton.bind(
                name,
                function,
                inputs=[
                    Tensor(name="points", dtype=np.float32, shape=(-1, 3)),
                    Tensor(name="seed", dtype=np.int64, shape=(1,)),
                ],
                outputs=[Tensor(name="points_out", dtype=np.float32, shape=(-1, 3))],
                config=ModelConfig(max_batch_size=128),
            )
        triton.serve()
