# For classifiers that will meet stray points: a gentle warp, a global scale, and points scattered in from another
# shape. It holds none of the ModelNet-C corruptions.
version: 1
frame: object
up: y
tuned: 1
steps:
  - PointWOLF: {anchors: 4, bandwidth: 0.8, degrees: 20, scale: 1.3, shift: 0.1, transform_p: 0.6}
  - Scale: {low: 0.7, high: 1.3}
  - PointCutMix: {shape: random, sweeps: 4, p: 0.35}
