# A numeric score for whole texts from your own table, such as a rating of quality. It needs a
# GPU to be quick; cpu/regression is its twin. Without a pool it trains on the gold alone.
#
#   propray run regression --set data.train=rated.csv --set data.pool=corpus/
#
# The columns are `text` and `score`, or else --set data.train.label_column=NAME and text_column.
task: regression
seed: 0

data:
  unit: row
  dev_share: auto         # little gold is all trained on
  test_share: auto

model:
  # An encoder that was trained for sentence similarity starts far ahead when scores are few.
  encoder: sentence-transformers/all-distilroberta-v1
  max_tokens: 256

train:
  epochs: 3
  min_steps: 20
  batch_size: 16
  lr: 3e-5
  head_lr: 5e-4

method:
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  min_silver: 10000
  ratio: 1:3
  # The student goes on from its teacher, under noise.
  warm_start: auto
  overrides:
    1:
      train: {masking: 0.15}
