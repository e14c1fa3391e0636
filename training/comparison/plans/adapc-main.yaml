# AdaPC's Table 1: PointNet on ModelNet40. Published: 89.58 plain, and 91.61 with AdaPC.
version: 1
config: adapc-modelnet40
entries:
  none: {method: none, clean_branch: false, consistency: 0}
  S, T:
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
    clean_branch: false
    consistency: 0
  S, T, R:
    pipeline: {version: 1, frame: object, steps: [Scale, Rotate: {degrees: 10.3, std_degrees: 3.4}, Translate]}
    clean_branch: false
    consistency: 0
  S, T, J:
    pipeline: {version: 1, frame: object, steps: [Scale, Translate, Jitter: {clip: 0.05}]}
    clean_branch: false
    consistency: 0
  PointMixup:
    pipeline: {version: 1, frame: object, steps: [PointMixup]}
    clean_branch: false
    consistency: 0
  PointAugment:
    method: pointaugment
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
  AdaPC: adapc
  AdaPC with J: {adapc: {operations: STRJ}}
