# The eight variants of studies/techniques, sized for two CPU cores: MiniLM, a few steps, and two of
# twelve folds by article. Run it in the same way.
extends: studies/techniques

data:
  folds: 12
  split_by: document
  pick_on_test: false
  dev_share: 0.03

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  max_tokens: 32
  context: 2
  span_layers: 1

train:
  steps: 100
  eval_every: 100
  lr: 2e-4
  head_lr: 1e-3
  schedule: linear
  warmup: 0.1
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 40
  ratio: 2:1

sweep:
  grid:
    data.fold: [0, 1]
