# One model of "ApplicaAI at SemEval-2020 Task 11" for techniques: number 1 of its Table 5.
# The paper's ensembles and its study extend this.
task: span_classification
seed: 0

data:
  unit: row               # silver is cut from whole documents, since context crosses sentence ends
  pick_on_test: true

model:
  encoder: FacebookAI/roberta-large
  head: markers
  max_tokens: 256

train:                    # the paper's Table 1
  steps: 20000
  batch_size: 16
  optimizer: adamw
  lr: 2e-5
  weight_decay: 0.01
  schedule: constant
  warmup: 0
  clip: null
  dropout: 0.1
  attention_dropout: 0.1
  eval_every: 500

method:
  select: all
  iterations: 0
  silver_size: 12500      # documents, which hold about the 500,000 sentences of the span task
  ratio: natural
  labels: hard
  student_steps: same
  keep: last
  control: false
  overrides:              # its Table 2
    1:
      train: {dropout: 0, attention_dropout: 0}
