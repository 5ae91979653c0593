# A teacher that learns people, companies and towns from 20 sentences, and a student that adds a pool.
# The sample is a model-written and model-labelled illustration. Paths are relative to this file.
task: tagging
seed: 0
backend: auto             # Ray, except for tagging a single shard; local runs all in this process

data:
  train: sample/gold.jsonl
  test: sample/test.jsonl # left out if train names other gold
  pool: sample/pool.jsonl
  unit: sentence
  dev_share: auto         # so little gold is all trained on
  test_share: auto
  dev_coverage: 0.5

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  head: linear

train:
  steps: 40
  eval_every: 60          # also how often a checkpoint is written
  batch_size: 16
  lr: 3e-4
  head_lr: 5e-3
  attention_dropout: 0

method:
  name: self_training
  iterations: 1
  silver_size: 1000       # pool sentences tagged per iteration
  ratio: 1:7              # gold:silver among the examples drawn
  labels: soft
  student_steps: 120
  warm_start: auto        # the student goes on from its teacher,
  relabel: 3              # labels its silver again as it improves,
  temperature: 0.5        # and sharpens those labels
  overrides:
    1:
      train: {masking: 0.5}  # With half of the words hidden, it has to learn the names too.
