"""Fits a linear model with an L2 penalty to soft targets, on a sparse matrix."""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse, special
from scipy.linalg import blas

Link = Literal["softmax", "sigmoid", "identity"]

_MAX_STEPS = 60
_MEMORY = 5
_TOLERANCE = 1e-3
"""A fit ends when three steps together gain less than this share of the loss."""
_CURVATURE = 0.1
_PENALTIES = [2 / 3**power for power in range(9)]
_MIN_GAIN = 0.003


@dataclass(frozen=True)
class Problem:
    """Some rows with their targets (rows, outputs) and weights. Parameters have the bias as a last row."""

    matrix: sparse.csr_matrix
    targets: np.ndarray
    weights: np.ndarray
    link: Link
    dense: np.ndarray | None = None
    """Further columns of the matrix, which have no zeros."""

    def loss(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the summed cross-entropy or squared error, and its gradient for each row's outputs."""
        scores = outputs(self.matrix, parameters, self.dense)
        if self.link == "identity":
            predicted, losses = scores, (scores - self.targets) ** 2 / 2
        elif self.link == "sigmoid":
            predicted, losses = special.expit(scores), np.logaddexp(0, scores) - self.targets * scores
        else:
            scores -= scores.max(1, keepdims=True)
            predicted = np.exp(scores)
            totals = predicted.sum(1, keepdims=True)
            predicted, losses = predicted / totals, self.targets * (np.log(totals) - scores)
        if self.link != "identity":
            losses = losses.sum(1, keepdims=True) - self._entropies
        return float(losses.sum(1, np.float64) @ self.weights), (predicted - self.targets) * self.weights[
            :, None
        ]

    @functools.cached_property
    def _entropies(self) -> np.ndarray:
        """The part of each row's loss that no model can remove, which would hide the gain of a step."""
        of_others = special.entr(1 - self.targets.clip(0, 1)) if self.link == "sigmoid" else 0
        return (special.entr(self.targets) + of_others).sum(1, keepdims=True)

    def fit(self, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
        """Return the parameters with the least loss plus `penalty` times half the squared weights."""
        matrix, dense, columns = self.matrix, self._dense, self.matrix.shape[1]

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            (loss, errors), weights = self.loss(parameters), parameters[:-1]
            gradient = penalty * parameters
            gradient[:columns] += matrix.T @ errors
            gradient[columns:-1] += dense.T @ errors
            gradient[-1] = errors.sum(0)
            return loss + penalty / 2 * float(np.vdot(weights, weights)), gradient

        squares = np.r_[matrix.power(2).T @ self.weights, self.weights @ dense**2, self.weights.sum()]
        curvature = 1 if self.link == "identity" else _CURVATURE
        scales = (penalty + curvature * squares).astype(np.float32)[:, None] ** -0.5
        return _minimise(objective, self._prior() if start is None else start, scales)

    def fit_gradually(self, penalty: float) -> np.ndarray:
        """Fit with ever weaker penalties down to this one. A weak one alone would need far more steps."""
        parameters = None
        for stronger in _PENALTIES[3::2]:
            if stronger > 2 * penalty:
                parameters = self.fit(stronger, parameters)
        return self.fit(penalty, parameters)

    def fit_best(self, held_out: "Problem") -> tuple[float, np.ndarray]:
        """Weaken the penalty while the `held_out` rows gain from it, and return it with its parameters."""
        best = self.fit(chosen := _PENALTIES[0])
        for penalty in _PENALTIES[1:]:
            parameters = self.fit(penalty, best)
            if held_out.loss(parameters)[0] >= (1 - _MIN_GAIN) * held_out.loss(best)[0]:
                break
            chosen, best = penalty, parameters
        return chosen, best

    @property
    def _dense(self) -> np.ndarray:
        return self.targets[:, :0] if self.dense is None else self.dense

    def _prior(self) -> np.ndarray:
        """Return the parameters that give every row the mean of the targets."""
        parameters = np.zeros(
            (self.matrix.shape[1] + self._dense.shape[1] + 1, self.targets.shape[1]), np.float32
        )
        mean = self.weights @ self.targets / max(1e-9, self.weights.sum())
        share = mean.clip(1e-4, 1 - 1e-4)
        parameters[-1] = {"identity": mean, "sigmoid": special.logit(share), "softmax": np.log(share)}[
            self.link
        ]
        return parameters


def outputs(matrix: sparse.csr_matrix, parameters: np.ndarray, dense: np.ndarray | None = None) -> np.ndarray:
    scores = matrix @ parameters[: matrix.shape[1]] + parameters[-1]
    return scores if dense is None else scores + dense @ parameters[matrix.shape[1] : -1]


def _minimise(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], point: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Run L-BFGS on the parameters divided by `scales`.

    SciPy's needs float64 and a larger workspace, which for millions of weights costs more than the loss.
    """
    history: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
    loss, gradient = objective(point)
    gradient *= scales
    losses = [loss]
    for _ in range(_MAX_STEPS):
        direction, factors = -gradient, []
        for move, change, product in reversed(history):
            factors.append(float(np.vdot(move, direction)) / product)
            _add(direction, -factors[-1], change)
        if history:
            direction *= history[-1][2] / float(np.vdot(history[-1][1], history[-1][1]))
        for move, change, product in history:
            _add(direction, factors.pop() - float(np.vdot(change, direction)) / product, move)
        for _ in range(20):
            new_loss, new_gradient = objective(new_point := point + direction * scales)
            if new_loss <= loss + 1e-4 * float(np.vdot(gradient, direction)):
                break
            direction *= 0.3
        else:
            break
        new_gradient *= scales
        if (product := float(np.vdot(direction, change := new_gradient - gradient))) > 1e-12:
            history.append((direction, change, product))
        point, gradient = new_point, new_gradient
        losses.append(loss := new_loss)
        if len(losses) > _MEMORY and losses[-4] - loss <= _TOLERANCE * abs(loss):
            break
    return point


def _add(target: np.ndarray, factor: float, other: np.ndarray) -> None:
    """Add a multiple of `other` to `target`, without an array in between."""
    blas.saxpy(other.ravel(), target.ravel(), a=factor)
