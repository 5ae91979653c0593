"""Models that label without having been trained on gold: class names, term lists and language models."""
