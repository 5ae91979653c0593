# A large teacher's soft silver trains a small, fast student, which is the result whatever it
# scores. The two may have different tokenizers. It needs a GPU; cpu/distillation is its twin.
#
#   propray fetch ptc
#   propray fetch openwebtext --shards 1
#   propray run distillation --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
task: tagging
seed: 0

data:
  unit: sentence

model:
  encoder: FacebookAI/roberta-large
  head: linear
  max_tokens: 256

train:
  epochs: 3
  batch_size: 32
  lr: 2e-5
  head_lr: 1e-3

method:
  name: self_training
  select: all
  iterations: 1
  silver_size: 2000000
  ratio: 1:30
  labels: soft
  keep: last
  overrides:
    1:
      model: {encoder: sentence-transformers/all-MiniLM-L6-v2}
      train: {batch_size: 128, lr: 1e-4, attention_dropout: 0}
