# PointWOLF with the ranges that Kim et al. (ICCV 2021) give for ShapeNetPart, then a global scale and shift.
version: 1
frame: object
up: y
tuned: 1
steps:
  - PointWOLF: {anchors: 4, bandwidth: 0.3, degrees: 15, scale: 3, shift: 1}
  - Scale: {low: 0.6666666666666666, high: 1.5}
  - Translate: {distance: 0.2}
