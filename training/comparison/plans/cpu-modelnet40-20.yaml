# Every method on 20 shapes a class of ModelNet40, at a size for a CPU: 13,000 steps a run.
version: 1
settings: {model: pointnet-small, points: 128, holdout: 0, learning_rate: 0.005, label_smoothing: 0.2, epochs: 400, per_class: 20}
robustness: true
baseline: conventional
entries:
  none: none
  conventional: conventional
  PointWOLF: pointwolf-modelnet40
  PointWOLF with AugTune: augtune:pointwolf-modelnet40
  AdaPC: adapc
  learned PointWOLF: learned:pointwolf-modelnet40
  WOLFMix: wolfmix
  PointAugment:
    method: pointaugment
    pointaugment: {width: 64}
    clean_branch: true
    pipeline: {version: 1, frame: object, steps: [Scale, Translate]}
  robust: robust
