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

model:
  encoder: FacebookAI/roberta-base
  max_tokens: 256

train:
  epochs: 4
  batch_size: 16
  lr: 2e-5
  head_lr: 5e-4

method:
  iterations: 1
  without_pool: teacher
  silver_size: 4x
  ratio: 1:2
  # The student learns under noise from a teacher that had none.
  overrides:
    1:
      train: {masking: 0.15, dropout: 0.2}
