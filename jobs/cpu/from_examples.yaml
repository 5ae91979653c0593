# A fast classifier that finds more texts like a few examples. It needs no negatives.
#
#   propray run cpu/from_examples --set data.train=examples.csv --set data.pool=corpus/ --output runs/health
#   propray tag corpus/ found/ --model runs/health --keep label=match
#
# The class is the examples' one label, or `match` if they have none. All else is `other`.
task: text_classification
backend: auto

data:
  unit: row
  dev_share: 0
  test_share: 0

model:
  encoder: auto           # It only helps to label the sample. The result is an n-gram model.

method:
  name: from_examples
  silver_size: 1x
  min_silver: 20000
