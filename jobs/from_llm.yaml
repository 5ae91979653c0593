# A text classifier that learns from a language model's labels.
# It needs a GPU to be quick; cpu/from_llm is its twin.
#
#   propray run from_llm --set method.teacher.classes=classes.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
#
# `propray check` with the same arguments shows the prompt and the cost. For spans, use spans_from_llm.
extends: classification

train:
  min_steps: 200

method:
  teacher:
    classes: null
    llm: {url: null, model: null, rounds: 4}
  silver_size: 1000       # one request each
  keep: last              # the student is the result, even if its teacher scores higher
  neighbours: 0
  balance: none           # nothing says how common the classes are
