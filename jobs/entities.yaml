# Named entities, or any short typed spans, from your own labels. It needs a GPU.
#
#   propray run entities --set data.train=export.json --set data.pool=corpus/
task: tagging
metric: exact
seed: 0

data:
  unit: paragraph
  dev_share: auto         # little gold is all trained on
  test_share: auto
  dev_coverage: 0.5

model:
  encoder: auto
  candidates: {english: FacebookAI/roberta-base, multilingual: FacebookAI/xlm-roberta-base}
  # A linear head can leave as a plain transformers model.
  head: linear
  max_tokens: 256
  operating_point: {gap: 0, punctuation: none}

train:
  epochs: 8
  min_steps: 300
  batch_size: 16
  lr: 4e-5
  head_lr: 1e-3

method:
  name: self_training
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  min_silver: 50000
  ratio: 1:3
  labels: soft
  # The student goes on from its teacher, under noise, and labels its silver again as it improves.
  warm_start: auto
  relabel: 3
  temperature: 0.5
  overrides:
    1:
      train: {masking: 0.3}
