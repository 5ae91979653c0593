# Which gold:silver ratio? Sized for two CPU cores, on a tenth of the training articles.
# Students train equally long, so only the ratio differs and one control serves them all.
#
#   propray sweep cpu/studies/ratio --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
extends: cpu/span_identification

data:
  train_share: 0.1

train:
  steps: 320
  batch_size: 16
  eval_every: 160

method:
  silver_size: 4x
  student_steps: 480
  # Plain students, so that all differ from the teacher only in their silver and length.
  warm_start: false
  temperature: 1
  overrides:
    1:
      train: {masking: 0}

sweep:
  grid:
    method.ratio: ["1:1", "1:2", natural]
    seed: [0, 1, 2]
