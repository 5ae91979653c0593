"""A classifier on frozen embeddings that is refitted in a few hundredths of a second.

It is linear discriminant analysis with a shrunk covariance. With a few labels a class that is more accurate
than logistic regression, and it has a closed form. Cross-validation turns its scores into probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

_SHRINKAGE = 3.0
_LABELS_THAT_REPLACE_A_NAME = 2
_FOLDS = 5
_MAX_CALIBRATION_ROWS = 2000
_USUAL_SLOPE = 10.0
_USUAL_THRESHOLD = 0.5
_TINY = 1e-6


def centred(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the unit vectors from `centre`, without which many encoders find all texts alike."""
    vectors = vectors - centre
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + _TINY)


@dataclass(frozen=True)
class Head:
    classes: Sequence[str]
    centre: np.ndarray
    weights: np.ndarray
    """The direction of each class, as (width, classes)."""
    bias: np.ndarray
    multi_label: bool

    @classmethod
    def fit(
        cls,
        classes: Sequence[str],
        centre: np.ndarray,
        vectors: np.ndarray,
        targets: np.ndarray,
        names: np.ndarray,
        multi_label: bool,
    ) -> tuple["Head", np.ndarray]:
        """Return the head, and each row's probabilities from a head that has not learned from that row.

        `targets` is 0 or 1, as (rows, classes). `names` has the vector of each class's name, or zeros if it
        has none, and stands in for the labels that a class still lacks.
        """
        rows, names = centred(vectors, centre), centred(names, centre) * names.any(1, keepdims=True)
        sums, counts, scatter = targets.T @ rows, targets.sum(0), rows.T @ rows
        held_out = np.zeros_like(targets)
        order = np.random.default_rng(0).permutation(len(rows))
        for fold in filter(len, np.array_split(order, _FOLDS)):
            held, held_targets = rows[fold], targets[fold]
            rest = sums - held_targets.T @ held, counts - held_targets.sum(0), scatter - held.T @ held
            held_out[fold] = held @ _directions(*rest, names, multi_label)
        some = order[:_MAX_CALIBRATION_ROWS]
        slope, bias = _calibrate(held_out[some], targets[some], multi_label)
        weights = slope * _directions(sums, counts, scatter, names, multi_label)
        head = cls(classes, centre, weights, bias, multi_label)
        return head, _probabilities(slope * held_out + bias, multi_label)

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """Return (rows, classes) for unit vectors. They are centred without being copied."""
        squared_lengths = 1 - 2 * (vectors @ self.centre) + self.centre @ self.centre
        logits = vectors @ self.weights
        logits -= self.centre @ self.weights
        logits /= np.sqrt(np.maximum(squared_lengths, _TINY))[:, None]
        logits += self.bias
        return logits

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        return _probabilities(self.logits(vectors), self.multi_label)

    def decide(self, probabilities: np.ndarray) -> tuple[str, ...]:
        """Return the labels that one row's probabilities stand for."""
        chosen = np.flatnonzero(probabilities >= 0.5) if self.multi_label else [probabilities.argmax()]
        return tuple(self.classes[int(number)] for number in chosen)


def _directions(
    sums: np.ndarray, counts: np.ndarray, scatter: np.ndarray, names: np.ndarray, multi_label: bool
) -> np.ndarray:
    """Return the classes' directions as (width, classes), along which a class's mean scores about 1."""
    if not multi_label:
        scatter = scatter - sums.T @ (sums / np.maximum(counts, 1)[:, None])
    uses_name = (counts < _LABELS_THAT_REPLACE_A_NAME) & names.any(1)
    means = (sums + uses_name[:, None] * names) / np.maximum(counts + uses_name, 1)[:, None]
    shrunk = scatter + _SHRINKAGE * np.eye(len(scatter), dtype=np.float32)
    directions = linalg.cho_solve(linalg.cho_factor(shrunk, check_finite=False), means.T, check_finite=False)
    lengths = np.sqrt(np.maximum((directions * means.T).sum(0), _TINY))
    # Comparing cosines, and not distances, spares the classes whose means are noisy from having few labels.
    return directions / (lengths * (lengths if multi_label else lengths.mean()))


def _calibrate(scores: np.ndarray, targets: np.ndarray, multi_label: bool) -> tuple[float, np.ndarray]:
    """Return the slope and each class's bias that best turn held-out scores into logits.

    Priors hold both near their usual values while there are few labels.
    """

    def unpack(parameters: np.ndarray) -> tuple[float, float, np.ndarray]:
        slope, threshold = _USUAL_SLOPE * np.exp(parameters[0]), _USUAL_THRESHOLD + parameters[1] / 5
        return float(slope), float(threshold) * multi_label, parameters[2:].astype(np.float32)

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        slope, threshold, bias = unpack(parameters)
        scaled = slope * (scores - threshold)
        logits = scaled + bias
        normalisers = (
            np.logaddexp(0, logits) if multi_label else np.logaddexp.reduce(logits, 1, keepdims=True)
        )
        errors = np.exp(logits - normalisers) - targets
        gradient = np.r_[(errors * scaled).sum(), -slope * multi_label * errors.sum() / 5, errors.sum(0)]
        value = normalisers.sum(dtype=float) - (logits * targets).sum(dtype=float)
        return value + parameters @ parameters / 2, gradient + parameters

    start = np.zeros(2 + targets.shape[1])
    bounds = [(-4, 2), *[(None, None)] * (len(start) - 1)]
    found = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-4, options={"maxiter": 30})
    slope, threshold, bias = unpack(found.x)
    return slope, bias - slope * threshold


def _probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    return special.expit(logits) if multi_label else special.softmax(logits, 1)
