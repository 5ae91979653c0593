# A tagger that learns from the spans that a language model quotes.
# It needs a GPU to be quick; cpu/spans_from_llm is its twin.
#
#   propray run spans_from_llm --set method.teacher.classes=types.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
extends: entities

method:
  teacher:
    classes: null
    llm: {url: null, model: null}
  silver_size: 1000       # one request each
  keep: last              # the student is the result, even if its teacher scores higher
  labels: hard
  overrides:
    1:
      train: {masking: 0.15}
