# The first-place system of Jigsaw Multilingual Toxic Comment Classification. The write-up names the
# models of four languages and the sizes of a round. The other two models, the rates and the blend's
# weights are this recipe's own. It needs a GPU. An encoder that has only pickled weights is refused
# before anything trains, with the way to convert it.
#
#   propray run toxicity_co_training --set 'data.train=translated/*.csv' \
#     --set data.in_language=validation.csv --set data.pool=test.csv
#
# To end with GRUs over fastText vectors, as the winners did, add rounds such as
#   {languages: tr, weight: 0.1, model: {encoder: cc.tr.300.vec.gz}, train: {lr: 1e-3, freeze_embeddings: true}}
task: text_classification
metric: auc
seed: 0

data:
  train:
    # The 2018 comments and their translations, whose files are named for their language.
    lang: {"*-es[.-]*": es, "*-fr[.-]*": fr, "*-it[.-]*": it, "*-pt[.-]*": pt, "*-ru[.-]*": ru, "*-tr[.-]*": tr, "*": en}

model:
  encoder: FacebookAI/xlm-roberta-large
  max_tokens: 256
  long_text: start
  threshold: 0.5

train:
  epochs: 1
  batch_size: 32
  lr: 1e-5

method:
  name: co_training
  select: all
  silver_size: all
  labels: soft
  ratio: natural
  upsample: 2
  translated_rows: 70000
  nudge: 1
  keep: last
  rounds:
    - {languages: fr, weight: 0.5, model: {encoder: almanach/camembert-base}}
    - {languages: ru, weight: 0.5, model: {encoder: DeepPavlov/rubert-base-cased}}
    - {languages: tr, weight: 0.5, model: {encoder: dbmdz/bert-base-turkish-cased}}
    - {languages: es, weight: 0.5, model: {encoder: dccuchile/bert-base-spanish-wwm-cased}}
    - {languages: it, weight: 0.5, model: {encoder: dbmdz/bert-base-italian-xxl-cased}}
    - {languages: pt, weight: 0.5, model: {encoder: neuralmind/bert-base-portuguese-cased}}
    - {weight: 0.3}
