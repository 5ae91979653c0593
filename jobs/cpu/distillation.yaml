# Distillation sized for two CPU cores: RoBERTa-base teaches MiniLM, which needs an eighth of
# the arithmetic. The student is the result whatever it scores.
#
#   propray fetch ptc
#   propray run cpu/distillation --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
extends: distillation

model:
  encoder: FacebookAI/roberta-base
  max_tokens: 128

train:
  steps: 600
  batch_size: 16
  eval_every: 600
  checkpoint_every: 200
  lr: 4e-5
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 24000
  ratio: 1:3
  overrides:
    1:
      train: {batch_size: 32, lr: 1.5e-4, dropout: 0}
