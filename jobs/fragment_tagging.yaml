# The fragment system of the cost-sensitive BERT paper: BERT-LSTM-CRF over 18 techniques. Where
# fragments overlap one label is drawn at random, and only sentences that hold a fragment are learned.
# The paper regrets both; fragment_tagging_repaired mends them. It gives no rates, so these are usual ones.
#
#   propray run fragment_tagging --set data.train=nlp4if/train-labels-FLC
task: tagging
metric: typed-overlap
seed: 0

model:
  encoder: google-bert/bert-base-uncased
  head: lstm_crf
  max_tokens: 128
  overlaps: random
  operating_point: false

train:
  epochs: 8
  batch_size: 16
  lr: 3e-5
  head_lr: 1e-3
  only_marked: true

method:
  select: all
  iterations: 0
