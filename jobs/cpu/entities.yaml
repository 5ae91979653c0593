# Named entities, or any short typed spans, from your own labels, sized for two CPU cores.
# Without a pool it trains on the gold alone.
#
#   propray run cpu/entities --set data.train=export.json --set data.pool=corpus/
extends: entities

model:
  candidates:
    english: distilbert/distilroberta-base
    multilingual: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
  max_tokens: 128

train:
  epochs: 3
  lr: 1e-4
  freeze_embeddings: true
  attention_dropout: 0

method:
  silver_size: 1x
  min_silver: 6000
