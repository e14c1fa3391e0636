# Part segmentation on ShapeNetPart, at a size for a CPU.
version: 1
settings: {model: pointnet-small, points: 128, holdout: 0, learning_rate: 0.005, label_smoothing: 0.2, epochs: 40, task: segmentation}
entries:
  conventional: conventional
  PointWOLF: pointwolf-shapenetpart
  PointWOLF with AugTune: augtune:pointwolf-shapenetpart
