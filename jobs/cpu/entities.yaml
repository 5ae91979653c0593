# Named entities, or any short typed spans, from your own labels, sized for two CPU cores.
# Without a pool it trains on the gold alone.
#
#   propray run cpu/entities --set data.train=export.json --set data.pool=corpus/
task: tagging
metric: exact
seed: 0

data:
  unit: paragraph
  dev_share: auto         # little gold is all trained on
  test_share: auto
  dev_coverage: 0.5

model:
  encoder: distilbert/distilroberta-base
  # A linear head can leave as a plain transformers model.
  head: linear
  max_tokens: 128
  operating_point: {gap: 0, punctuation: none}

train:
  epochs: 3
  min_steps: 300
  batch_size: 16
  lr: 1e-4
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  name: self_training
  iterations: 1
  without_pool: teacher
  silver_size: 1x
  min_silver: 10000
  ratio: 1:3
  labels: soft
  # The student goes on from its teacher, under noise, and labels its silver again as it improves.
  warm_start: auto
  relabel: 3
  temperature: 0.5
  overrides:
    1:
      train: {masking: 0.3}
