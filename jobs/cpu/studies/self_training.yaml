# Which kind of self-training pays? Changes to a plain student, on 52 of PTC's articles. The scores
# are on other training articles, so the official dev set stays unread. Each student takes about ten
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
  silver_size: 16000
  ratio: 1:2
  student_steps: 750
  warm_start: false
  temperature: 1
  overrides:
    1:
      train: {masking: 0}

sweep:
  grid:
    seed: [0, 1, 2]
  variants:
    soft: {method.labels: soft}
    hard: {method.labels: hard}
    masking: {method.overrides.1.train.masking: 0.15}
    dropout: {method.overrides.1.train.dropout: 0.25}
    noise-and-more-silver:
      method.overrides.1.train: {masking: 0.15, dropout: 0.2}
      method.silver_size: 32000
      method.ratio: "1:3"
      method.student_steps: 1350
