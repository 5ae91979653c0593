# Figure 2 of the cost-sensitive BERT paper: the weight of the minority class. Dev is the similar set,
# a quarter of the shuffled training sentences. Test is the dissimilar one. Neither picks anything.
#
#   propray sweep studies/class_weight --set data.train=nlp4if/train-labels-SLC --set data.test=OTHER_ARTICLES
extends: sentence_classification

data:
  split_by: row
  dev_share: 0.25

train:
  eval_every: 1000000

sweep:
  grid:
    train.class_weights.propaganda: [1, 2, 4, 8]
    seed: [0, 1, 2]
