version: 1
frame: world
up: z
p: 1.0
steps:
- PointWOLF: {anchors: 4, bandwidth: 0.5, degrees: 10.0, scale: 3.0, shift: 0.25, anchor_sampling: fps, projection: shared,
    projection_p: 0.5, transform_p: 0.5, mask_axes: true, normalize: true, p: 1.0}
- Scale: {low: 0.6666666666666666, high: 1.5, isotropic: false, p: 1.0}
- Rotate: {degrees: 180.0, axis: up, std_degrees: null, p: 1.0}
- Rotate: {degrees: 180.0, axis: uniform, std_degrees: null, p: 1.0}
- Rotate: {degrees: 20.0, axis: euler, std_degrees: 9.0, p: 1.0}
- OneOf:
    weights: null
    p: 1.0
    steps:
    - Shear: {amount: 0.2, p: 1.0}
    - Flip: {axes: horizontal, axis_p: 0.5, p: 1.0}
- Translate: {distance: 0.2, p: 0.5}
- Elastic: {magnitude: 0.03, wavelength: 1.0, waves: 12, p: 1.0}
- Crop:
    keep: [0.6, 0.9]
    shape: plane
    p: 1.0
- LocalDropout:
    drop: [0.1, 0.3]
    holes: 3
    p: 1.0
- Dropout: {drop: 0.1, p: 1.0}
- Jitter: {std: 0.01, clip: null, p: 1.0}
- Outliers: {count: 4, radius: 1.0}
- Shuffle: {p: 1.0}
- RandomSample: {count: 48}
- FarthestPointSample: {count: 16, random_start: true}
- Normalize: {p: 1.0}
