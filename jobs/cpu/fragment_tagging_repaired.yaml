# fragment_tagging_repaired sized for two CPU cores.
#
#   propray run cpu/fragment_tagging_repaired --set data.train=nlp4if/train-labels-FLC
extends: cpu/fragment_tagging

model:
  overlaps: keep

train:
  steps: 1100
  only_marked: false
