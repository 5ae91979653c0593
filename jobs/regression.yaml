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
  encoder: auto
  # An encoder that was trained for sentence similarity starts far ahead when scores are few.
  candidates:
    english: [sentence-transformers/all-distilroberta-v1, intfloat/e5-base-v2]
    multilingual: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
  max_tokens: 256

train:
  epochs: 3
  min_steps: 20
  batch_size: 16
  lr: 2e-5                # at higher rates, a few scores distort the encoder
  head_lr: 5e-4

method:
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  min_silver: 10000
  ratio: 1:3
  warm_start: auto        # the student goes on from its teacher
