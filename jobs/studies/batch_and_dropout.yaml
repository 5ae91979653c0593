# Table 4 of "ApplicaAI at SemEval-2020 Task 11": batch size and dropout, for teachers and for students.
# Its figures are each variant's mean less that of `teacher` or `student`, which have the paper's settings.
#
#   propray sweep studies/batch_and_dropout --set data.train=data/ptc/train-task-si.labels \
#     --set data.test=data/ptc/dev-task-si.labels --set data.pool=data/openwebtext
extends: span_identification

train: {batch_size: 8, dropout: 0.1, attention_dropout: 0.1}

method:
  iterations: 1
  student_steps: same

sweep:
  variants:
    teacher: {method.iterations: 0}
    teacher-batch-16: {method.iterations: 0, train.batch_size: 16}
    teacher-batch-16-no-dropout:
      method.iterations: 0
      train: {batch_size: 16, dropout: 0, attention_dropout: 0}
    student:
      method.overrides.1.train: {batch_size: 16, dropout: 0, attention_dropout: 0}
    student-batch-8:
      method.overrides.1.train: {batch_size: 8, dropout: 0, attention_dropout: 0}
    student-batch-8-dropout:
      method.overrides.1.train: {batch_size: 8, dropout: 0.1, attention_dropout: 0.1}
  grid:
    model.head: [linear, crf]
    seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
