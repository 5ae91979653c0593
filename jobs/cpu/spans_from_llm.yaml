# A tagger that learns from the spans that a language model quotes.
# It is sized for two CPU cores, and `propray init spans_from_llm` shows its other keys.
#
#   propray run cpu/spans_from_llm --set method.teacher.classes=types.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
extends: [cpu/entities, spans_from_llm]
