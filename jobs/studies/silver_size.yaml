# How much silver? Each size starts with the one before, so only the largest is paid for in tagging.
#
#   propray sweep studies/silver_size --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
extends: span_identification

method:
  iterations: 1
  ratio: "1:4"
  student_steps: auto

sweep:
  grid:
    method.silver_size: [1x, 4x, 10x, 30x]
    seed: [0, 1, 2, 3, 4]
