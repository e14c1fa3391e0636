# The PointWOLF supplement's Table 3: anchors and bandwidth, with PointNet++ on ScanObjectNN and no AugTune.
version: 1
config: augtune-scanobjectnn
settings: {model: pointnet++}
entries:
  conventional: conventional
  M=2, h=0.1:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 2, bandwidth: 0.1, degrees: 30, shift: 1}, Scale, Translate]
  M=2, h=0.3:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 2, bandwidth: 0.3, degrees: 30, shift: 1}, Scale, Translate]
  M=2, h=0.5:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 2, bandwidth: 0.5, degrees: 30, shift: 1}, Scale, Translate]
  M=2, h=0.7:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 2, bandwidth: 0.7, degrees: 30, shift: 1}, Scale, Translate]
  M=4, h=0.1:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 4, bandwidth: 0.1, degrees: 30, shift: 1}, Scale, Translate]
  M=4, h=0.3:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 4, bandwidth: 0.3, degrees: 30, shift: 1}, Scale, Translate]
  M=4, h=0.5:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 4, bandwidth: 0.5, degrees: 30, shift: 1}, Scale, Translate]
  M=4, h=0.7:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 4, bandwidth: 0.7, degrees: 30, shift: 1}, Scale, Translate]
  M=16, h=0.1:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 16, bandwidth: 0.1, degrees: 30, shift: 1}, Scale, Translate]
  M=16, h=0.3:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 16, bandwidth: 0.3, degrees: 30, shift: 1}, Scale, Translate]
  M=16, h=0.5:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 16, bandwidth: 0.5, degrees: 30, shift: 1}, Scale, Translate]
  M=16, h=0.7:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 16, bandwidth: 0.7, degrees: 30, shift: 1}, Scale, Translate]
  M=32, h=0.1:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 32, bandwidth: 0.1, degrees: 30, shift: 1}, Scale, Translate]
  M=32, h=0.3:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 32, bandwidth: 0.3, degrees: 30, shift: 1}, Scale, Translate]
  M=32, h=0.5:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 32, bandwidth: 0.5, degrees: 30, shift: 1}, Scale, Translate]
  M=32, h=0.7:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 32, bandwidth: 0.7, degrees: 30, shift: 1}, Scale, Translate]
  M=256, h=0.1:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 256, bandwidth: 0.1, degrees: 30, shift: 1}, Scale, Translate]
  M=256, h=0.3:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 256, bandwidth: 0.3, degrees: 30, shift: 1}, Scale, Translate]
  M=256, h=0.5:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 256, bandwidth: 0.5, degrees: 30, shift: 1}, Scale, Translate]
  M=256, h=0.7:
    pipeline:
      version: 1
      frame: object
      steps: [PointWOLF: {anchors: 256, bandwidth: 0.7, degrees: 30, shift: 1}, Scale, Translate]
