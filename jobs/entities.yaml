# Named entities, or any short typed spans, from your own labels. It needs a GPU.
#
#   propray run entities --set data.train=export.json --set data.pool=corpus/
task: tagging
metric: exact
seed: 0

data:
  unit: paragraph

model:
  encoder: FacebookAI/roberta-base
  # A linear head can leave as a plain transformers model.
  head: linear
  max_tokens: 256
  operating_point: {gap: 0, punctuation: none}

train:
  epochs: 8
  batch_size: 16
  lr: 4e-5
  head_lr: 1e-3

method:
  name: self_training
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  ratio: 1:2
  labels: soft
  # The student learns under noise from a teacher that had none.
  overrides:
    1:
      train: {masking: 0.15, dropout: 0.2}
