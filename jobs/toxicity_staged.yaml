# The fourth-place system of Jigsaw Multilingual Toxic Comment Classification: seven parts, each in
# three phases, and the write-up's multipliers. It gives no rates, so those are this recipe's own.
# It needs a large GPU: the result holds 35 models.
#
#   propray run toxicity_staged --set 'data.train=translated/*.csv' --set data.in_language=validation.csv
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
  batch_size: 16
  lr: 5e-6

method:
  name: staged
  parts: 7
  phases:
    - {gold: train, languages: ru, train: {epochs: 2, lr: 1e-5, negatives: 1}}
    - {gold: in_language, languages: [pt, fr]}
    - {gold: in_language, languages: [tr, it, es], each_language: true}
  multipliers: {es: 1.06, fr: 1.04, it: 0.97, pt: 0.96, tr: 0.98}
