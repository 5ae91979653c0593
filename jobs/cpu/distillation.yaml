# Distillation sized for two CPU cores: RoBERTa-base teaches MiniLM, which needs an eighth of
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
  encoder: FacebookAI/roberta-base
  head: linear
  max_tokens: 128

train:
  steps: 600
  batch_size: 16
  eval_every: 600
  checkpoint_every: 200
  lr: 4e-5
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  name: self_training
  select: all
  iterations: 1
  silver_size: 24000
  ratio: 1:3
  labels: soft
  keep: last
  overrides:
    1:
      model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
      train: {batch_size: 32, lr: 1.5e-4, dropout: 0}
