# The repair that the cost-sensitive BERT paper proposes for its fragment system: a tag sequence per
# label, so that predictions may overlap, and all sentences. Run it as fragment_tagging.
extends: fragment_tagging

model:
  overlaps: keep
  operating_point: {decoder: auto, bias: auto, gap: auto, punctuation: auto}

train:
  only_marked: false
