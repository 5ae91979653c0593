# How much silver? Sized for two CPU cores, on a tenth of the training articles.
# Each student reads its silver once, and has a control as long as itself.
#
#   propray sweep cpu/studies/silver_size --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
extends: cpu/span_identification

data:
  train_share: 0.1

train:
  steps: 320
  batch_size: 16
  eval_every: 160

method:
  ratio: "1:2"

sweep:
  grid:
    method.silver_size: [2x, 4x, 8x]
    seed: [0, 1, 2]
