# AdaPC's Table S2: an augmentor that is learned on a tenth of the shapes, and then trains a model on all of them.
version: 1
config: adapc-pose
settings:
  mismatch: {degrees: 40.1}
entries:
  none: none
  the true turn:
    pipeline: {version: 1, steps: [Rotate: {degrees: [40.1, 40.1]}]}
  learned on all: adapc
  learned on a tenth: {adapc: {search_fraction: 0.1, retrain: true}}
