# WOLFMix (Ren et al., ICML 2022): PointWOLF, then RSMix by nearest neighbours, then a global scale and shift.
# It mixes the clouds of a batch, and their targets, which must be float [B, C].
version: 1
frame: object
up: y
tuned: 1
steps:
  - PointWOLF: {anchors: 4, bandwidth: 0.5, degrees: 10, scale: 3, shift: 0.25}
  - RSMix: {shape: nearest, alpha: 1, max_share: 0.5, p: 0.5}
  - Scale: {low: 0.6666666666666666, high: 1.5}
  - Translate: {distance: 0.2}
