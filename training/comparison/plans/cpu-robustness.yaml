# The preset `robust` on all of ModelNet40, with a model that sees local shape, at a size for a CPU.
version: 1
settings: {model: dgcnn-small, points: 128, holdout: 0, learning_rate: 0.005, label_smoothing: 0.2, epochs: 24}
robustness: true
entries:
  conventional: conventional
  robust: robust
