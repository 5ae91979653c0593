# A text classifier from class names and a pool, with no gold.
# It is sized for two CPU cores, and `propray init from_class_names` shows its other keys.
#
#   propray run cpu/from_class_names --set method.teacher.classes=classes.txt --set data.pool=corpus/
extends: [cpu/classification, from_class_names]
