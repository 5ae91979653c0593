# A tagger from a table of term,label and a pool, with no gold, sized for two CPU cores.
#
#   propray run cpu/from_terms --set method.teacher.terms=terms.csv --set data.pool=corpus/
#
# For labels of whole texts, use cpu/labels_from_terms.
extends: cpu/entities

data:
  unit: sentence

model:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  # Soft labels do not say where a span begins, so neighbouring words of one label are joined.
  operating_point: {decoder: marginals, gap: 1}

train:
  head_lr: 3e-3

method:
  teacher: {terms: null}
  # The student learns the list for a short while only, or it would learn to miss what the list misses.
  # From then on it labels the unmatched words itself.
  min_silver: 7200
  relabel: 2
  overrides:
    1:
      train: {masking: 0.15}
