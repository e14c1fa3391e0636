# The PointWOLF supplement's Table 4: the ways of finding AugTune's alpha, with PointNet++ on ScanObjectNN.
version: 1
config: augtune-scanobjectnn
settings: {model: pointnet++}
entries:
  conventional: conventional
  grid: {augtune: {estimator: grid}}
  gradient: {augtune: {estimator: gradient}}
  linear: {augtune: {estimator: linear}}
