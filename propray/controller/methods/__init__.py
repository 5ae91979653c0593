"""The training methods, each of which is one short function over the cached stages."""

from propray.controller.methods import co_training, ensemble, self_training, staged

METHODS = {
    "self_training": self_training.self_training,
    "ensemble": ensemble.ensemble,
    "co_training": co_training.co_training,
    "staged": staged.staged,
}
