# Distillation sized for two CPU cores: DistilRoBERTa teaches MiniLM, which needs a quarter of
# the arithmetic. The student is the result whatever it scores.
#
#   propray fetch ptc
#   propray run cpu/distillation --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
task: tagging
seed: 0

data:
  unit: sentence

model:
  encoder: distilbert/distilroberta-base
  head: linear
  max_tokens: 128

train:
  steps: 900
  batch_size: 32
  lr: 5e-5
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  name: self_training
  iterations: 1
  silver_size: 48000
  ratio: 1:3
  labels: soft
  keep: last
  overrides:
    1:
      model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
      train: {lr: 1.5e-4, dropout: 0}
