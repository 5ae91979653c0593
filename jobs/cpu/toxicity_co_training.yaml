# toxicity_co_training sized for two CPU cores: a small multilingual encoder throughout, and English in
# place of translations. docs/papers.md has the command.
extends: toxicity_co_training

data:
  train: {lang: null}
  dev_share: 0.06
  test_share: 0.2

model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  max_tokens: 64
  long_text: ends

train:
  steps: 100
  batch_size: 16
  eval_every: 10000       # only at the end, where the rate has fallen to zero
  checkpoint_every: 200
  lr: 5e-5
  head_lr: 5e-4
  negatives: 2
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 1000
  ratio: 3:1
  upsample: 1
  student_steps: 250
  translated_rows: 300
  nudge: fit
  keep: best
  rounds:
    - {weight: 0.8}
    - {weight: 0.5}
