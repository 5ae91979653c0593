# A numeric score for whole texts from your own table, sized for two CPU cores.
#
#   propray run cpu/regression --set data.train=rated.csv
extends: regression

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  max_tokens: 128

train:
  lr: 1e-4
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 2x
  min_silver: 2000
