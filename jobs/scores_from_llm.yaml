# A scorer of texts that learns from a language model's ratings, as for filtering a corpus.
# It needs a GPU to be quick; cpu/scores_from_llm is its twin.
#
#   propray run scores_from_llm --set method.teacher.rubric=rubric.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
#
# The rubric says what each score means. `propray check` with the same arguments shows the prompt and the cost.
extends: regression

model:
  max_tokens: 512
  long_text: start        # the language model also reads only a long text's start

train:
  min_steps: 200

method:
  teacher:
    rubric: null
    scale: [0, 5]
    llm: {url: null, model: null}
  silver_size: 1000       # one request each
  keep: last              # the student is the result, even if its teacher scores higher
