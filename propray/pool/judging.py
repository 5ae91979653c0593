"""The second step of selection: the encoder says which candidates are on-task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from propray.paths import AnyPath
from propray.pool.on_task import Boundary
from propray.pool.pool import Pool, PoolRows, write_array

if TYPE_CHECKING:
    from propray.models.embedder import Embedder

CANDIDATES_PER_FILE = 2000
_MAX_TOKENS = 128
"""The start of a text shows its topic, and reading on would cost more than it tells."""
_MAX_CHARACTERS = 8 * _MAX_TOKENS


@dataclass(frozen=True)
class Encoder:
    """The frozen encoder that compares texts. Its methods run on a worker."""

    name: str
    revision: str | None
    precision: str

    def embed(self, texts: pa.Array) -> np.ndarray:
        from propray.nn.precision import release_device_memory

        vectors = _embed(self._load(), texts)
        # This may be the driver, which must not keep GPU memory that the next stage needs.
        release_device_memory()
        return vectors

    def judge(self, boundary: Boundary, work: Sequence[tuple[PoolRows, AnyPath]]) -> None:
        """Write, for each group of rows, a file that says which of them are on-task."""
        from propray.nn.precision import release_device_memory

        embedder = self._load()
        for rows, path in work:
            if not path.is_file():
                write_array(path, boundary.keeps(_embed(embedder, rows.read(["text"])["text"])))
        del embedder
        release_device_memory()

    def _load(self) -> "Embedder":
        from propray.models.embedder import Embedder
        from propray.models.runtime import Runtime

        return Embedder(self.name, self.revision, Runtime(self.precision), max_tokens=_MAX_TOKENS)


def verdict_files(candidates: Pool, first: int, last: int, folder: AnyPath) -> list[tuple[PoolRows, AnyPath]]:
    """Return the candidates from `first` to at least `last` in groups, each with the file of its verdicts."""
    starts = range(first, min(last, len(candidates)), CANDIDATES_PER_FILE)
    ranges = [(start, min(len(candidates), start + CANDIDATES_PER_FILE)) for start in starts]
    return [(candidates.rows(*bounds), folder / f"{candidates.digest(*bounds)}.npy") for bounds in ranges]


def _embed(embedder: "Embedder", texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return embedder.embed(pc.utf8_slice_codeunits(texts, 0, _MAX_CHARACTERS))
