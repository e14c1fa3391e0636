# AdaPC's Algorithm 1 as in its pose experiments: rotation only, with no regulariser and no dropping.
# Give a `validation` set in the wanted pose, or simulate one with `mismatch: {degrees: 40}`.
model: pointnet
method: adapc
epochs: 300
batch_size: 24
holdout: 0
learning_rate: 0.001
halve_every: 20
label_smoothing: 0.2
adapc: {augmentor: neural, operations: R, drop: 0, hypergradient: finite_difference, regularizer: 0, search: 1, retrain: false}
