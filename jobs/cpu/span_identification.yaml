# Span identification sized for two CPU cores. Unlike the paper's recipe, it picks on
# articles held out of train, so the test set picks nothing.
#
#   propray fetch ptc
#   propray run cpu/span_identification --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=YOUR_TEXT
task: tagging
seed: 0

data:
  unit: sentence
  dev_share: 0.12

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  head: linear
  max_tokens: 128

train:
  steps: 900
  batch_size: 32
  optimizer: adamw
  lr: 1e-4
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  name: self_training
  select: all
  iterations: 1
  silver_size: 32000
  ratio: 1:3
  labels: soft
  # The student goes on from its teacher, under noise, and labels its silver again as it improves.
  warm_start: auto
  relabel: 3
  temperature: 0.5
  overrides:
    1:
      train: {masking: 0.3}
