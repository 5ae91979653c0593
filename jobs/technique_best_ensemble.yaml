# The best ensemble in Table 6 of "ApplicaAI at SemEval-2020 Task 11": numbers 1, 2, 4, 5 and 7 of
# its Table 5. Run it as technique_classification.
extends: technique_single

method:
  name: ensemble
  variants:
    1-plain: {}
    2-self: {method.iterations: 1}
    4-cls-self: {model.head: span_cls, method.iterations: 1}
    5-weights: {train.class_weights: inverse}
    7-weights-cls: {train.class_weights: inverse, model.head: span_cls}
