# A scorer of texts that learns from a language model's ratings, as for filtering a corpus.
# It is sized for two CPU cores, and `propray init scores_from_llm` shows its other keys.
#
#   propray run cpu/scores_from_llm --set method.teacher.rubric=rubric.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
extends: [cpu/regression, scores_from_llm]

model:
  max_tokens: 256
