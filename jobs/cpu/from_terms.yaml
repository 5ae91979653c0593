# A tagger from a table of term,label and a pool, with no gold.
# It is sized for two CPU cores, and `propray init from_terms` shows its other keys.
#
#   propray run cpu/from_terms --set method.teacher.terms=terms.csv --set data.pool=corpus/
extends: [cpu/entities, from_terms]

model:
  candidates: {english: intfloat/e5-small-v2}

train:
  head_lr: 3e-3
