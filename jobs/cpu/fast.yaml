# A student over hashed words and word pairs, which tags a corpus about as fast as it can be read.
#
#   propray run cpu/fast --set method.teacher=runs/tickets --set data.pool=corpus/ --output runs/fast
#   propray tag corpus/ tagged/ --model runs/fast            # the student alone
#   propray tag corpus/ tagged/ --model runs/fast/cascade    # the teacher answers where the student is unsure
#
# The task is the teacher's. For a tagger, the student is a gate that skips the units without spans.
extends: cpu/classification

method:
  without_pool: refuse
  # The student will read the whole corpus, so it has to see what the teacher makes of off-task text.
  select: all
  silver_size: 1x
  min_silver: 20000
  search_rounds: 3
  keep: last              # the student is the result, even if its teacher scores higher
  warm_start: false
  relabel: 0
  temperature: 1
  neighbours: 0
  balance: none
  overrides:
    1:
      model: {encoder: ngrams}
      train: {masking: 0}
