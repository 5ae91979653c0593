# A text classifier from class names and a pool, with no gold.
# It needs a GPU to be quick; cpu/from_class_names is its twin.
#
#   propray run from_class_names --set method.teacher.classes=classes.txt --set data.pool=corpus/
#
# The teacher gives each text the class whose name has the nearest embedding. The student goes on from
# it, and labels the pool again as it improves. Gold in data.train is mixed in, and data.test scores both.
extends: classification

method:
  teacher: {classes: null}
