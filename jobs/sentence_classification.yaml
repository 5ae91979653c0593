# The sentence system of "Cost-Sensitive BERT for Generalisable Sentence Classification with
# Imbalanced Data": BERT-base, with four times the cost for missing propaganda. The paper gives no
# rate, batch size or length, so those are BERT's usual.
#
#   propray run sentence_classification --set data.train=nlp4if/train-labels-SLC
task: text_classification
metric: f1
seed: 0

data:
  unit: sentence

model:
  encoder: google-bert/bert-base-uncased
  max_tokens: 128
  long_text: start
  positive: propaganda
  threshold: 0.5          # the weight, and not a threshold, trades precision for recall

train:
  epochs: 3
  batch_size: 32
  lr: 2e-5
  class_weights: {propaganda: 4}

method:
  select: all
  iterations: 0
