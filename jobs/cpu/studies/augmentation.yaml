# studies/augmentation sized for two CPU cores: MiniLM, 200 steps and one seed. Run it in the same way.
extends: studies/augmentation

data:
  dev_share: 0.1

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  max_tokens: 48

train:
  steps: 200
  batch_size: 16
  lr: 1e-4
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

sweep:
  grid:
    seed: [0]
