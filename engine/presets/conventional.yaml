# The usual global augmentation of shape classifiers. The turn is N(0, 0.06²) radians, clipped at 0.18.
version: 1
frame: object
up: y
steps:
  - Scale: {low: 0.67, high: 1.5}
  - Rotate: {axis: up, degrees: 10.313240312354818, std_degrees: 3.437746770784939}
  - Translate: {distance: 0.2}
  - Jitter: {std: 0.01, clip: 0.05}
