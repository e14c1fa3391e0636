# AdaPC's Table 4: which of scale, translation, rotation and jitter are learned.
# For ScanObjectNN, add `--config adapc-scanobjectnn`.
version: 1
config: adapc-modelnet40
entries:
  none: {method: none, clean_branch: false, consistency: 0}
  S: {adapc: {operations: S}}
  T: {adapc: {operations: T}}
  R: {adapc: {operations: R}}
  J: {adapc: {operations: J}}
  ST: {adapc: {operations: ST}}
  STR: {adapc: {operations: STR}}
  STRJ: {adapc: {operations: STRJ}}
