"""Keeps hashes of the gold that a model learned from, so that an audit can leave those texts out."""

from collections.abc import Iterable

import numpy as np

from propray.models.folder import TRAINING_TEXTS, propray_model_at
from propray.paths import AnyPath
from propray.store.files import atomic_write
from propray.text.hashing import text_hash
from propray.text.near_copies import copy_key

_HASH = np.dtype("<u8")


def hash_of(text: str) -> int:
    return text_hash(copy_key(text))


def write_training_texts(model: AnyPath, hashes: Iterable[int]) -> None:
    with atomic_write(model / TRAINING_TEXTS) as draft:
        draft.write_bytes(np.array(sorted(set(hashes)), _HASH).tobytes())


def read_training_texts(model: AnyPath) -> set[int] | None:
    """Return the hashes, or None if the model has none. A run's chain or cascade has those of its model."""
    for folder in filter(None, map(propray_model_at, (model, model.parent))):
        if (folder / TRAINING_TEXTS).is_file():
            return set(np.frombuffer((folder / TRAINING_TEXTS).read_bytes(), _HASH).tolist())
    return None
