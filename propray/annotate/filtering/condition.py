"""Parses and applies the conditions of `--keep`, such as `probs.sports>0.9 and spans>=1`.

A condition is matched against a small grammar, and never run as code.
"""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray.arrays import flatten_lists, row_of_each
from propray.errors import ConfigError, suggest
from propray.formats.annotations.prob_columns import Predictions
from propray.record_columns import probs_from_arrow
from propray.records import ANSWERED_BY

_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
_END = r"(?:\s+(?P<joint>(?i:and|or))\s+(?=\S)|\s*$)"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_COMPARISON = re.compile(rf"(?P<name>.+?)\s*(?P<sign>{'|'.join(_OPERATORS)})\s*(?P<number>{_NUMBER}){_END}")
_LABEL_KINDS = ("label", "labels")
_MAX_LENGTH = 2000


class Quantity(NamedTuple):
    """A number that each tagged row has: a probability, a score, or a count of spans or labels."""

    column: str
    kind: str
    label: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.label is None else f"{self.column}.{self.label}"

    def of(self, table: pa.Table) -> np.ndarray:
        """Return each row's number in the precision that it is stored in, or NaN if it has no prediction."""
        column = table[self.column]
        if self.kind == "probs":
            values = probs_from_arrow(column, [self.label])[:, 0]
        elif self.kind == "label":
            values = np.asarray(pc.equal(column, self.label).fill_null(False))
        elif self.kind in ("spans", "labels"):
            items, bounds = flatten_lists(column)
            rows = row_of_each(bounds)
            if self.label is not None:
                labels = items.field("label") if self.kind == "spans" else items
                rows = rows[np.asarray(pc.equal(labels, self.label).fill_null(False))]
            values = np.bincount(rows, minlength=len(table))
        else:
            values = np.asarray(column.fill_null(0))
        floats = values if values.dtype == np.float32 else values.astype(np.float64)
        return np.where(np.asarray(column.is_null()), floats.dtype.type(np.nan), floats)


class Comparison(NamedTuple):
    quantity: Quantity
    sign: str
    number: float


@dataclass(frozen=True)
class Condition:
    """A row passes if it meets all the comparisons of any one of the `alternatives`."""

    alternatives: tuple[tuple[Comparison, ...], ...]

    @property
    def quantities(self) -> list[Quantity]:
        return [comparison.quantity for group in self.alternatives for comparison in group]

    def passes(self, table: pa.Table) -> np.ndarray:
        def meets(quantity: Quantity, sign: str, number: float) -> Any:
            values = quantity.of(table)
            # A stored 0.9 is the nearest float32, which is less than the float64 0.9.
            with np.errstate(over="ignore"):
                as_stored = values.dtype.type(number)
            return _OPERATORS[sign](values, as_stored) & ~np.isnan(values)

        return np.any([np.all([meets(*one) for one in group], axis=0) for group in self.alternatives], axis=0)


def quantities_of(predictions: Predictions) -> dict[str, Quantity]:
    """Return every number that a condition may name for a model with these predictions."""
    quantities = []
    for column, (kind, labels, _) in predictions.items():
        if kind not in ("probs", "label", ANSWERED_BY):
            quantities.append(Quantity(column, kind))
        if kind not in _LABEL_KINDS:
            quantities += [Quantity(column, kind, label) for label in labels]
    return {quantity.name: quantity for quantity in quantities}


def find_quantity(name: str, predictions: Predictions, flag: str) -> Quantity:
    """Return the quantity of this name, or raise `ConfigError` with the nearest name."""
    known = quantities_of(predictions)
    unquoted = re.sub(r"""\.(["'])(.*)\1$""", r".\2", name.strip())
    if quantity := known.get(name) or known.get(unquoted):
        return quantity
    by_label = [known_name for known_name, one in known.items() if one.label == unquoted]
    raise ConfigError(f"{flag}: the model gives no {name}. {suggest(next(iter(by_label), unquoted), known)}")


def parse_condition(text: str, predictions: Predictions) -> Condition:
    """Parse comparisons that are joined by `and` and `or`, of which `and` binds more tightly."""
    if len(text) > _MAX_LENGTH:
        raise ConfigError(f"--keep has more than {_MAX_LENGTH:,} characters. Shorten it.")
    alternatives: list[list[Comparison]] = [[]]
    rest = text.strip()
    while True:
        comparison, match = _label_test(rest, predictions) or _number_test(rest, text, predictions)
        alternatives[-1].append(comparison)
        if not match["joint"]:
            return Condition(tuple(map(tuple, alternatives)))
        if match["joint"].lower() == "or":
            alternatives.append([])
        rest = rest[match.end() :]


def _label_test(text: str, predictions: Predictions) -> tuple[Comparison, re.Match[str]] | None:
    """Parse a leading `label=NAME` or `label!=NAME`. With several labels to a row, NAME is one of them."""
    for column, (kind, labels, _) in predictions.items():
        start = rf"{re.escape(column)}\s*(?P<sign>==?|!=)\s*(?P<quote>[\"']?)"
        if kind not in _LABEL_KINDS or not re.match(start, text):
            continue
        if match := re.match(rf"{start}(?P<label>{_any_of(labels)})(?P=quote){_END}", text):
            return Comparison(Quantity(column, kind, match["label"]), match["sign"], 1), match
        unknown = re.match(rf"{start}(?P<label>.*?)(?P=quote){_END}", text)
        if unknown and not (kind == "labels" and unknown["label"].isdigit()):
            label = unknown["label"]
            raise ConfigError(f"--keep: the model has no label {label}. {suggest(label, labels)}")
    return None


def _number_test(text: str, whole: str, predictions: Predictions) -> tuple[Comparison, re.Match[str]]:
    match = _COMPARISON.match(text)
    if not match:
        raise ConfigError(
            f"--keep {whole!r} is not a condition. Compare a name with a number, in quotes so that the shell "
            f"leaves it alone, as in --keep '{next(iter(quantities_of(predictions)))}>0.5'. "
            "Join several with `and` or `or`."
        )
    quantity, number = find_quantity(match["name"], predictions, "--keep"), float(match["number"])
    if quantity.kind == "probs" and not 0 <= number <= 1:
        raise ConfigError(f"--keep: {quantity.name} is a probability. Compare it with a number from 0 to 1.")
    return Comparison(quantity, match["sign"], number), match


def _any_of(labels: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(labels, key=len, reverse=True)))
