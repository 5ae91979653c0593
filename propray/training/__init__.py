"""Training: encoded examples, the mixer, the loop and its checkpoints."""
