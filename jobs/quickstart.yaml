# A teacher and two students that find loaded language, on a small model-written and
# model-labelled sample. Paths are relative to this file.
task: tagging
seed: 0
backend: ray              # or local, which runs in this process

data:
  train: sample/gold.jsonl
  pool: sample/pool.jsonl
  unit: sentence
  dev_share: 0.2          # dev and test are split from train, by document
  test_share: 0.2

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  head: crf

train:
  epochs: 4
  batch_size: 8
  lr: 2e-4
  head_lr: 5e-3
  freeze_embeddings: true

method:
  name: self_training
  iterations: 2
  silver_size: 55         # pool sentences tagged per iteration
  ratio: 1:1              # gold:silver among the examples drawn
  labels: soft
