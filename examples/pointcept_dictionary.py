"""A Pointcept-style sample. In Pointcept itself, register the class and name it before `GridSample`:

TRANSFORMS.register_module(name="PointMorph", module=pm.Augment)
transform = [dict(type="PointMorph", pipeline="conventional", up="z"), ...]
"""

import numpy as np

import pointmorph as pm

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    room = {
        "name": "office_1",
        "coord": rng.uniform(0, 5, (2000, 3)).astype(np.float32),
        "normal": np.tile(np.float32([0, 0, 1]), (2000, 1)),
        "color": rng.integers(0, 256, (2000, 3), np.uint8),
        "segment": rng.integers(0, 13, 2000),
    }
    room = pm.Augment(pm.Compose(pm.Rotate(), pm.Outliers(8), frame="object"), up="z")(room)
    print("the floor still faces up:", np.allclose(room["normal"][:2000], [0, 0, 1], atol=1e-6))
    print("new points to ignore:", (room["segment"] == -1).sum())
