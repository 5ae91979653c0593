# Table 2 of the cost-sensitive BERT paper: three ways to add copies of the minority class. Dev is the
# similar set, a quarter of the shuffled training sentences. Test is the dissimilar one.
#
#   propray sweep studies/augmentation --set data.train=nlp4if/train-labels-SLC \
#     --set data.test=OTHER_ARTICLES --set train.augment.synonyms=WORDNET_DICT
extends: sentence_classification

data:
  split_by: row
  dev_share: 0.25

train:
  eval_every: 1000000
  class_weights: none

sweep:
  grid:
    train.augment.method: [none, oversample, synonyms, drop]
    seed: [0, 1, 2]
