# DGCNN under the ModelNet-C corruptions. Published mCE: 0.814 PointWOLF, 0.745 RSMix, 0.627 PointCutMix-R, 0.590 WOLFMix.
version: 1
config: augtune-modelnet40
robustness: true
entries:
  scale and shift:
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
  PointWOLF: pointwolf-modelnet40
  RSMix:
    pipeline: {version: 1, frame: object, steps: [RSMix: {p: 0.5}, Scale, Translate]}
  PointCutMix-R:
    pipeline: {version: 1, frame: object, steps: [PointCutMix: {p: 0.5}, Scale, Translate]}
  WOLFMix: wolfmix
  robust: robust
