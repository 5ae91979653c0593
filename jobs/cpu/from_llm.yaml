# A text classifier that learns from a language model's labels.
# It is sized for two CPU cores, and `propray init from_llm` shows its other keys.
#
#   propray run cpu/from_llm --set method.teacher.classes=classes.txt --set data.pool=corpus/ \
#     --set method.teacher.llm.url=http://localhost:8000/v1 --set method.teacher.llm.model=NAME
extends: [cpu/classification, from_llm]
