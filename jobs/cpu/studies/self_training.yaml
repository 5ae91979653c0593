# Which kind of self-training pays? One change at a time, on a fifth of PTC's articles. The scores are
# on other training articles, so the official dev set stays unread. Each student takes about ten
# minutes on two cores; `--set seed=0` runs a third of them.
#
#   propray sweep cpu/studies/self_training --set data.train=data/ptc/train-task-si.labels \
#     --set data.pool=YOUR_TEXT
extends: cpu/span_identification

data:
  test_share: 0.5
  train_share: 0.46

train:
  steps: 400

method:
  ratio: 1:2
  student_steps: 750

sweep:
  grid:
    seed: [0, 1, 2]
  variants:
    soft: {method.labels: soft}
    hard: {method.labels: hard}
    three-teachers: {method.teachers: 3}
    masking: {method.overrides.1.train.masking: 0.15}
    dropout: {method.overrides.1.train.dropout: 0.25}
    gold-last: {method.ratio: "0:1", method.gold_last: 0.33}
    steady-share: {method.marked_share: 0.3}
    nearest: {method.nearest: 0.5, method.silver_size: 32000}
    averaging: {method.overrides.1.train.averaging: 0.99}
