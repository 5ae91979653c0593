# toxicity_staged sized for two CPU cores: a small multilingual encoder, one part, and English in place
# of translations. docs/papers.md has the command.
extends: toxicity_staged

data:
  train: {lang: null}
  dev_share: 0.06
  test_share: 0.2

model:
  encoder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  max_tokens: 64
  long_text: ends

train:
  eval_every: 10000       # only at the end, where the rate has fallen to zero
  checkpoint_every: 200
  lr: 5e-5
  head_lr: 5e-4
  negatives: 2
  freeze_embeddings: true
  attention_dropout: 0

method:
  parts: 1
  phases:
    - {gold: train, train: {steps: 100}}
    - {gold: in_language}
    - {gold: in_language, languages: [tr, it, es], each_language: true, train: {steps: 30, lr: 2e-5}}
  multipliers: fit
