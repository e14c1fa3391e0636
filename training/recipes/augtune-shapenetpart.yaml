# PointWOLF with AugTune (Kim et al., ICCV 2021) on ShapeNetPart, under DGCNN's usual schedule.
# It uses all the data and reports the last epoch. `method: fixed` gives PointWOLF alone.
model: dgcnn
task: segmentation
method: augtune
pipeline: pointwolf-shapenetpart
points: 2048
epochs: 200
batch_size: 32
holdout: 0
optimizer: sgd
learning_rate: 0.1
label_smoothing: 0.2
