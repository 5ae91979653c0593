"""Streams data sets of the `datasets` library: `hf://OWNER/NAME` on the Hub, or a folder in its layout."""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propray.errors import DataError
from propray.formats.rows import Row
from propray.recipe.data import Source

SCHEME = "hf://"
# Streaming reports no sizes. This guess only affects how finely a pool is sliced.
_ASSUMED_SHARD_BYTES = 2**28


def shards(name: str, source: Source) -> list[tuple[int, str]]:
    """Return the size in bytes and the version of each shard."""
    _load.cache_clear()
    builder, stream = _load(name, source.config, source.split)
    files = builder.config.data_files[source.split]
    # A hub file's address holds the commit, and a local one's metadata its time.
    version = hashlib.sha256(repr((list(files), files.origin_metadata)).encode()).hexdigest()
    local = sum(Path(file).stat().st_size for file in files if "://" not in file)
    total = local or builder.info.download_size or _ASSUMED_SHARD_BYTES * stream.num_shards
    return [(total // stream.num_shards, version)] * stream.num_shards


def rows(name: str, source: Source) -> int | None:
    """Return the split's number of rows, or None if the data set's card does not state it."""
    split = (_load(name, source.config, source.split)[0].info.splits or {}).get(source.split)
    return split.num_examples if split else None


def read(name: str, shard: int, source: Source) -> Iterator[Row]:
    _, stream = _load(name, source.config, source.split)
    features = stream.features and stream.features.to_dict()
    with _as_data_error(name):
        for number, values in enumerate(stream.shard(stream.num_shards, shard), 1):
            yield Row(f"{name} shard {shard}", number, values, features=features)


@functools.cache
def _load(name: str, config: str | None, split: str) -> tuple[Any, Any]:
    import datasets

    datasets.disable_progress_bars()
    repository, revision = name, ""
    if name.startswith(SCHEME):
        repository, _, revision = name.removeprefix(SCHEME).removeprefix("datasets/").partition("@")
    with _as_data_error(name):
        builder = datasets.load_dataset_builder(repository, config, revision=revision or None)
        # `datasets` also takes sums such as train+test, which have no files of their own.
        if split not in builder.config.data_files:
            raise ValueError(
                f"it has no split {split}, only {', '.join(map(str, builder.config.data_files))}."
            )
        return builder, builder.as_streaming_dataset(split)


@contextmanager
def _as_data_error(name: str) -> Iterator[None]:
    try:
        yield
    # `datasets` passes on the errors of every parser and HTTP client beneath it.
    except Exception as error:
        raise DataError(
            f"{name}: {str(error).strip()[:400]}\nCheck the set's name, and `config` and `split` beside it."
        ) from None
