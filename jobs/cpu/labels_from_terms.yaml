# A text classifier from a table of term,label and a pool, with no gold.
# It is sized for two CPU cores, and `propray init labels_from_terms` shows its other keys.
#
#   propray run cpu/labels_from_terms --set method.teacher.terms=terms.csv --set data.pool=corpus/
extends: [cpu/classification, labels_from_terms]
