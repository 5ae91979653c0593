# fragment_tagging sized for two CPU cores. It picks its operating point on dev, as the repaired recipe
# does, so that only the repair sets them apart.
#
#   propray run cpu/fragment_tagging --set data.train=nlp4if/train-labels-FLC
extends: fragment_tagging

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  operating_point: {decoder: marginals, bias: auto, gap: auto, punctuation: none}

train:
  steps: 700
  eval_every: 10000       # only at the end, where the rate has fallen to zero
  checkpoint_every: 200
  lr: 1.5e-4
  head_lr: 3e-3
  freeze_embeddings: true
  attention_dropout: 0
