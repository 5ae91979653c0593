# Does the default student pay with a fifth of the training articles?
#
#   propray sweep cpu/studies/little_gold --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
extends: cpu/span_identification

data:
  train_share: 0.2

train:
  steps: 400

sweep:
  grid:
    seed: [0, 1, 2]
