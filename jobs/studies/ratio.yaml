# Which gold:silver ratio? `natural` at `4x` is the 1:4 that "ApplicaAI at SemEval-2020 Task 11"
# guesses to be best. Students train equally long, so only the ratio differs.
#
#   propray sweep studies/ratio --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
extends: span_identification

method:
  iterations: 1
  silver_size: 4x
  student_steps: same

sweep:
  grid:
    method.ratio: ["1:1", "1:2", natural, "1:8"]
    seed: [0, 1, 2, 3, 4]
