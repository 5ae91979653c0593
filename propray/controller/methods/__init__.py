"""The training methods, each of which is one short function over the cached stages."""

from propray.controller.methods import co_training, ensemble, from_examples, self_training, staged

METHODS = {
    "self_training": self_training.self_training,
    "ensemble": ensemble.ensemble,
    "co_training": co_training.co_training,
    "staged": staged.staged,
    "from_examples": from_examples.from_examples,
}
