# Span identification with RoBERTa-base on the gold alone, which takes two CPU cores about two hours.
#
#   propray fetch ptc
#   propray run cpu/span_identification_large --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels
extends: cpu/span_identification

model:
  encoder: FacebookAI/roberta-base

train:
  steps: 1800
  batch_size: 16
  eval_every: 450
  checkpoint_every: 150
  lr: 3e-5

method:
  iterations: 0
