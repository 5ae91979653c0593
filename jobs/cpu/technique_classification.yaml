# Technique classification sized for two CPU cores: three DistilRoBERTa models, averaged. They
# read little context, and are told how often the span repeats in its article.
#
#   propray fetch ptc
#   propray run cpu/technique_classification --set data.train=data/ptc/train-task-flc-tc.labels
task: span_classification
seed: 0

model:
  encoder: distilbert/distilroberta-base
  head: markers
  max_tokens: 56
  context: 4
  inputs: [repetition, length]

train:
  epochs: 2
  batch_size: 16
  eval_every: 10000       # only at the end, where the rate has fallen to zero
  checkpoint_every: 200
  lr: 6e-5
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  name: ensemble
  select: all
  variants:
    markers: {}
    span_cls: {model.head: span_cls, model.span_layers: 1, train.head_lr: 3e-4, seed: 1}
    reweighted: {train.class_weights: inverse, seed: 2}
