# A numeric score for whole texts from your own table, sized for two CPU cores.
#
#   propray run cpu/regression --set data.train=rated.csv
extends: regression

model:
  candidates:
    english: [sentence-transformers/all-MiniLM-L6-v2, intfloat/e5-small-v2, intfloat/e5-base-v2]
    multilingual:
      - sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      - sentence-transformers/paraphrase-multilingual-mpnet-base-v2
    max_teraflops: 70
  max_tokens: 128

train:
  lr: 3e-5
  head_lr: 1e-3
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 2x
  min_silver: 2000
