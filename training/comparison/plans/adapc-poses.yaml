# AdaPC's Table 3: ModelNet40 with each shape turned by N(1, 0.2²) radians. Published: 87.07 plain, 90.92 with AdaPC.
version: 1
config: adapc-modelnet40
settings:
  pose: {degrees: 57.3, std_degrees: 11.46}
entries:
  none: {method: none, clean_branch: false, consistency: 0}
  turns within 0.05 rad:
    pipeline: {version: 1, frame: object, steps: [Rotate: {degrees: 2.865}]}
    clean_branch: false
    consistency: 0
  turns within 0.1 rad:
    pipeline: {version: 1, frame: object, steps: [Rotate: {degrees: 5.73}]}
    clean_branch: false
    consistency: 0
  turns within 0.17 rad:
    pipeline: {version: 1, frame: object, steps: [Rotate: {degrees: 9.74}]}
    clean_branch: false
    consistency: 0
  turns within 3.14 rad:
    pipeline: {version: 1, frame: object, steps: [Rotate: {degrees: 180}]}
    clean_branch: false
    consistency: 0
  PointAugment:
    method: pointaugment
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
  AdaPC: adapc
