# AdaPC's Table 1: PointNet on ModelNet40. Published: 89.58 plain, and 91.61 with AdaPC.
version: 1
config: adapc-modelnet40
entries:
  none: {method: none, clean_branch: false, consistency: 0}
  conventional: {pipeline: conventional, clean_branch: false, consistency: 0}
  PointAugment:
    method: pointaugment
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
  AdaPC: adapc
