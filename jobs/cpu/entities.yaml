# Named entities, or any short typed spans, from your own labels, sized for two CPU cores.
# Without a pool it trains on the gold alone.
#
#   propray run cpu/entities --set data.train=export.json --set data.pool=corpus/
task: tagging
metric: exact
seed: 0

data:
  unit: paragraph

model:
  encoder: distilbert/distilroberta-base
  # A linear head can leave as a plain transformers model.
  head: linear
  max_tokens: 128
  operating_point: {gap: 0, punctuation: none}

train:
  epochs: 3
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
  ratio: 2:1
  labels: soft
  # The student learns under noise from a teacher that had none.
  overrides:
    1:
      train: {masking: 0.15, dropout: 0.2}
