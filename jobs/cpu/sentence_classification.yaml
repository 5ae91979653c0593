# Propaganda sentences, sized for two CPU cores. It learns from fewer negatives, and picks its
# threshold on articles held out of train. Without a pool it trains on the gold alone.
#
#   propray run cpu/sentence_classification --set data.train=nlp4if/train-labels-SLC
extends: sentence_classification

model:
  encoder: distilbert/distilroberta-base
  max_tokens: 64
  long_text: ends
  positive: null
  threshold: auto

train:
  epochs: 1
  batch_size: 16
  eval_every: 10000       # only at the end, where the rate has fallen to zero
  checkpoint_every: 200
  lr: 4e-5
  head_lr: 5e-4
  class_weights: none
  negatives: 1.5
  freeze_embeddings: true
  attention_dropout: 0

method:
  iterations: 1
  without_pool: teacher
  silver_size: 0.5x
  ratio: 1:1
