# After Figure 3 of "ApplicaAI at SemEval-2020 Task 11": the score against the share of the gold,
# running on past 100% into silver. Every model trains for the same number of steps.
#
#   propray sweep studies/gold_share --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
extends: span_identification

method:
  iterations: 1
  ratio: natural
  student_steps: same

sweep:
  variants:
    10%: {data.train_share: 0.1, method.iterations: 0}
    25%: {data.train_share: 0.25, method.iterations: 0}
    50%: {data.train_share: 0.5, method.iterations: 0}
    75%: {data.train_share: 0.75, method.iterations: 0}
    100%: {method.iterations: 0}
    200%: {method.silver_size: 1x}
    400%: {method.silver_size: 3x}
    1000%: {method.silver_size: 9x}
  grid:
    model.head: [linear, crf]
    seed: [0, 1, 2, 3, 4]
