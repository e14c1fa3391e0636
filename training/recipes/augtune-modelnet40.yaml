# PointWOLF with AugTune (Kim et al., ICCV 2021) on ModelNet40, under DGCNN's usual schedule.
# It uses all the data and reports the last epoch. `method: fixed` gives PointWOLF alone.
model: dgcnn
task: classification
method: augtune
pipeline: pointwolf-modelnet40
points: 1024
epochs: 250
batch_size: 32
holdout: 0
optimizer: sgd
learning_rate: 0.1
label_smoothing: 0.2
