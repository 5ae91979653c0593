# Labels for whole texts from your own table: two classes, several, or several at once. It needs a
# GPU to be quick; cpu/classification is its twin. Without a pool it trains on the gold alone.
#
#   propray run classification --set data.train=tickets.csv --set data.pool=archive/
#
# The columns are `text` and `label`, or else --set data.train.label_column=NAME and text_column.
task: text_classification
seed: 0

data:
  unit: row
  dev_share: auto         # little gold is all trained on
  test_share: auto
  dev_coverage: 0.5

model:
  encoder: auto
  # An encoder that was trained for sentence similarity starts far ahead when labels are few.
  candidates:
    english: [sentence-transformers/all-distilroberta-v1, intfloat/e5-base-v2]
    multilingual: sentence-transformers/paraphrase-multilingual-mpnet-base-v2
    graph: sentence-transformers/all-mpnet-base-v2
  head: cosine
  max_tokens: 256

train:
  epochs: 4
  min_steps: 150
  batch_size: 16
  lr: 4e-5
  head_lr: 5e-4
  class_names: auto

method:
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  min_silver: 50000
  ratio: 1:3
  # The student goes on from its teacher, under noise, and labels its silver again as it improves.
  warm_start: auto
  relabel: 3
  temperature: 0.5
  neighbours: auto
  balance: auto
  overrides:
    1:
      train: {masking: auto}
