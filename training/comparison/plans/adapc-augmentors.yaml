# AdaPC's Table S1: the kinds of augmentor.
version: 1
config: adapc-modelnet40
entries:
  none: {method: none, clean_branch: false, consistency: 0}
  fixed S, T, R:
    pipeline: {version: 1, frame: object, steps: [Scale, Rotate: {degrees: 10.3, std_degrees: 3.4}, Translate]}
    clean_branch: false
    consistency: 0
  uniform: {adapc: {augmentor: uniform}}
  gaussian: {adapc: {augmentor: gaussian}}
  neural: {adapc: {augmentor: neural}}
