# AdaPC as Zhang et al. (BMVC 2021) train it on ModelNet40: all the data, and the last epoch.
model: pointnet
method: adapc
epochs: 300
batch_size: 24  # 12 for pointnet++ and dgcnn
holdout: 0
learning_rate: 0.001
halve_every: 20
label_smoothing: 0.2
clean_branch: true
consistency: 10
adapc: {augmentor: neural, operations: STR, drop: 0.5, hypergradient: finite_difference, regularizer: 0.5, search: 1, retrain: false}
