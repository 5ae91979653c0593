# Table 3 of "ApplicaAI at SemEval-2020 Task 11": the CRF and up to three iterations, over ten seeds.
#
#   propray sweep studies/crf --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
extends: span_identification

sweep:
  variants:
    linear: {model.head: linear, method.iterations: 1}
    crf: {model.head: crf, method.iterations: 3}
  grid:
    seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
