"""Cuts a text that is longer than the encoder's window, and joins the windows' scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from propray.arrays import bounds_of, row_of_each
from propray.recipe.schema import Recipe
from propray.records import Record
from propray.tasks.classification.base import EncodedItems
from propray.tasks.tokenizing import Tokens, both_ends
from propray.text.flat import FlatTexts

_BYTES_PER_TOKEN = 5
_SHORT_SHARE = 0.75
_POLES = ({"positive", "negative"}, {"pos", "neg"})


def choose_long_text(recipe: Recipe, gold: Sequence[Record], settings: Mapping[str, Any]) -> str:
    """Return `model.long_text`, or for `auto` the reading that suits the gold and the task's `settings`.

    A class that is looked for, and was learned from passages, is present if any window has it. If the gold is
    long, every window has learned its whole text's label, and the mean is the better estimate of that.
    """
    if recipe.model.long_text != "auto":
        return recipe.model.long_text
    # In sentiment, neither class is the background against which the other is found.
    are_poles = {label.casefold() for label in settings["labels"]} in _POLES
    is_looked_for = settings.get("independent") or (settings.get("positive") is not None and not are_poles)
    if recipe.format == 1 or not is_looked_for:
        return "windows"
    short = sum(len(record.text.encode()) <= _BYTES_PER_TOKEN * recipe.model.max_tokens for record in gold)
    return "max" if short >= _SHORT_SHARE * len(gold) else "windows"


def encode_texts(rows: pa.Table, tokens: Tokens, long_text: str) -> EncodedItems:
    """Encode each text as one example, or as several windows if it is long and `long_text` says so."""
    ids, _, bounds = tokens.encode(FlatTexts.of(rows["text"].to_pylist()))
    starts, stops, room, item_bounds = bounds[:-1], bounds[1:], tokens.room, np.arange(len(rows) + 1)
    long_rows = rows["id"].filter(stops - starts > room).to_pylist()
    if long_text in ("windows", "max"):
        starts, stops, item_bounds = _even_windows(starts, stops, room)
    from_start = [(starts, np.minimum(stops, starts + room))]
    parts = both_ends(starts, stops, room) if long_text == "ends" else from_start
    return EncodedItems(rows, {"input_ids": tokens.windows(ids, parts)}, item_bounds, long_rows)


def join_windows(
    windows: np.ndarray, bounds: np.ndarray, settings: Mapping[str, Any], silver: bool
) -> np.ndarray:
    """Join the probabilities or the scores of each text's windows: (windows, labels) -> (texts, labels).

    Silver always gets the mean, since a student learns a text's label from each of its windows.
    """
    if silver or settings["long_text"] != "max":
        return np.add.reduceat(windows, bounds[:-1]) / np.diff(bounds)[:, None]
    highest = np.maximum.reduceat(windows, bounds[:-1])
    if settings.get("independent") or not settings["labels"]:
        return highest
    if settings["positive"] is None:
        return highest / highest.sum(1, keepdims=True)
    is_positive = np.array(settings["labels"]) == settings["positive"]
    return np.where(is_positive, highest, np.minimum.reduceat(windows, bounds[:-1]))


def _even_windows(
    starts: np.ndarray, stops: np.ndarray, room: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cover each text with as few full windows as possible. Return their starts, stops and bounds."""
    counts, spare = np.maximum(1, -((starts - stops) // room)), np.maximum(0, stops - starts - room)
    bounds = bounds_of(counts)
    text = row_of_each(bounds)
    strides = spare / np.maximum(1, counts - 1)
    offsets = ((np.arange(len(text)) - bounds[text]) * strides[text]).astype(np.int64)
    offsets[bounds[1:] - 1] = spare
    return starts[text] + offsets, stops[text], bounds
