# Table 5 of "ApplicaAI at SemEval-2020 Task 11": re-weighting, Span CLS and self-training, over six
# folds. As in the paper, folds shuffle the spans of train and test, and each picks its own checkpoint.
# For scores that hold on new articles, set data.split_by=document and data.pick_on_test=false.
#
#   propray sweep studies/techniques --set data.train=data/ptc/train-task-flc-tc.labels \
#     --set data.pool=data/openwebtext --set model.tagger=runs/span_identification --output runs/eight
#   propray analyze ensembles runs/eight
extends: technique_single

data:
  folds: 6
  split_by: span

sweep:
  variants:
    1-plain: {}
    2-self: {method.iterations: 1}
    3-cls: {model.head: span_cls}
    4-cls-self: {model.head: span_cls, method.iterations: 1}
    5-weights: {train.class_weights: inverse}
    6-weights-self: {train.class_weights: inverse, method.iterations: 1}
    7-weights-cls: {train.class_weights: inverse, model.head: span_cls}
    8-weights-cls-self: {train.class_weights: inverse, model.head: span_cls, method.iterations: 1}
  grid:
    data.fold: [0, 1, 2, 3, 4, 5]
