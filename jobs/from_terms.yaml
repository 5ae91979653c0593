# A tagger from a table of term,label and a pool, with no gold.
# It needs a GPU to be quick; cpu/from_terms is its twin.
#
#   propray run from_terms --set method.teacher.terms=terms.csv --set data.pool=corpus/
#
# For labels of whole texts, use labels_from_terms.
extends: entities

data:
  unit: sentence

model:
  # Soft labels do not say where a span begins, so neighbouring words of one label are joined.
  operating_point: {decoder: marginals, gap: 1}

method:
  teacher: {terms: null, case_sensitive: auto, overlay: true}
  # The student learns the list for a short while only, or it would learn to miss what the list misses.
  # From then on it labels the unmatched words itself.
  min_silver: 7200
  relabel: 2
  overrides:
    1:
      train: {masking: 0.15}
