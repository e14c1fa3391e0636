# The PointWOLF supplement's Table 5: conventional augmentation at 1 to 4 times its ranges, with and without AugTune.
# The paper uses PointNet++ on a reduced ModelNet40. Its difficulty of 0.7 to 0.9 is read here as 0.3 to 0.1.
version: 1
config: augtune-modelnet40
settings: {model: pointnet++, per_class: 20, augtune: {difficulty: 0.2}}
entries:
  1S:
    method: fixed
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.8, high: 1.2}, Translate: {distance: 0.1}, Jitter: {std: 0.01}]
  1S with AugTune:
    method: augtune
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.8, high: 1.2}, Translate: {distance: 0.1}, Jitter: {std: 0.01}]
  2S:
    method: fixed
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.6, high: 1.4}, Translate: {distance: 0.2}, Jitter: {std: 0.02}]
  2S with AugTune:
    method: augtune
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.6, high: 1.4}, Translate: {distance: 0.2}, Jitter: {std: 0.02}]
  3S:
    method: fixed
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.4, high: 1.6}, Translate: {distance: 0.3}, Jitter: {std: 0.03}]
  3S with AugTune:
    method: augtune
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.4, high: 1.6}, Translate: {distance: 0.3}, Jitter: {std: 0.03}]
  4S:
    method: fixed
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.2, high: 1.8}, Translate: {distance: 0.4}, Jitter: {std: 0.04}]
  4S with AugTune:
    method: augtune
    pipeline:
      version: 1
      frame: object
      steps: [Scale: {low: 0.2, high: 1.8}, Translate: {distance: 0.4}, Jitter: {std: 0.04}]
