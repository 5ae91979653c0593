# The winning ensemble of "ApplicaAI at SemEval-2020 Task 11", section 2.2. It needs a GPU, and a
# finished run of span_identification to find spans in the pool.
#
#   propray run technique_classification --set data.train=data/ptc/train-task-flc-tc.labels \
#     --set data.test=DEV_LABELS --set data.pool=data/openwebtext --set model.tagger=runs/span_identification
extends: technique_single

method:
  name: ensemble
  variants:
    plain: {}
    reweighted: {train.class_weights: inverse}
    self_trained: {train.class_weights: inverse, model.head: span_cls, method.iterations: 1}
