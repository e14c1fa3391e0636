"""Ray Data, on a running cluster: the one that RAY_ADDRESS names, or else one started by `ray start --head`."""

import numpy as np
import ray

import pointmorph as pm

if __name__ == "__main__":
    ray.init("auto")
    points = np.random.default_rng(0).random((64, 1024, 3), np.float32)
    shapes = ray.data.from_items(
        [{"id": row, "points": cloud} for row, cloud in enumerate(points)], override_num_blocks=4
    )
    augmented = pm.augment_dataset(shapes, "pointwolf-modelnet40", seed=7, epoch=0)

    local = pm.load("pointwolf-modelnet40")(points, pm.sample_seeds(7, 0, range(64)))
    same = all(np.allclose(row["points"], local[row["id"]], atol=1e-5) for row in augmented.iter_rows())
    print("the same as without Ray:", same)
