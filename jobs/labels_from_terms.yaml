# A text classifier from a table of term,label and a pool, with no gold.
# It needs a GPU to be quick; cpu/labels_from_terms is its twin.
#
#   propray run labels_from_terms --set method.teacher.terms=terms.csv --set data.pool=corpus/
#
# The student learns from the texts in which a term occurs.
extends: classification

method:
  teacher: {terms: null, case_sensitive: auto}
  balance: none           # nothing says how common the classes are
  overrides:
    1:
      train: {masking: 0.3}  # The terms are often hidden, so it has to learn from the other words.
