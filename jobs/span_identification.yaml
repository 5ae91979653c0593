# RoBERTa-CRF with self-training, with the settings of "ApplicaAI at SemEval-2020 Task 11",
# section 2.1. It needs a GPU; cpu/span_identification is its twin for small machines.
#
#   propray fetch ptc
#   propray run span_identification --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=OPENWEBTEXT
#
# OPENWEBTEXT is a folder of its Parquet or text files.
task: tagging
seed: 0

data:
  unit: sentence
  pick_on_test: true      # all 371 articles train; the official dev set picks and is reported

model:
  encoder: FacebookAI/roberta-large
  head: crf
  max_tokens: 256
  operating_point: false  # plain Viterbi

train:                    # the paper's Table 1
  steps: 60000
  batch_size: 8
  optimizer: sgd
  lr: 5e-4
  momentum: 0.9
  weight_decay: 0
  schedule: constant
  warmup: 0
  clip: null
  dropout: 0.1
  attention_dropout: 0.1
  eval_every: 2000

method:
  name: self_training
  select: all
  iterations: 3
  silver_size: 500000
  ratio: natural
  labels: hard
  student_steps: same
  overrides:              # its Table 2, which the first iteration did not use
    2:
      train: {batch_size: 16, dropout: 0, attention_dropout: 0}
