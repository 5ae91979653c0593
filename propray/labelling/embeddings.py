"""Embeds the pool a little at a time, and keeps the vectors on disk for the next session."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from propray import paths
from propray.backends import allocator
from propray.errors import ProprayError
from propray.labelling.pool import Pool
from propray.records import Record
from propray.selection.candidates import text_key
from propray.store.files import atomic_write, digest, read_json, write_json
from propray.text.languages import foreign_language

Embed = Callable[[pa.Array], np.ndarray]

_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_UNITS_FOR_LANGUAGE = 200
_TOKENS = 128
_CHARACTERS = 8 * _TOKENS
_SECONDS_PER_BATCH = 0.3
_SECONDS_BETWEEN_SAVES = 15


def encoder_for(units: Sequence[Record]) -> str:
    """Return a small sentence encoder that can read these units."""
    texts = [unit.text[:_CHARACTERS] for unit in units[:_UNITS_FOR_LANGUAGE]]
    return _MULTILINGUAL if foreign_language(texts) else _ENGLISH


def load_encoder(name: str, revision: str | None) -> tuple[Embed, str | None]:
    """Return the encoder's function, and the commit that it comes from."""
    allocator.keep_few_kernels()
    from propray.models.embedder import Embedder
    from propray.nn.encoders import hub_commit

    revision = revision or hub_commit(name, None)
    return Embedder(name, revision, max_tokens=_TOKENS).embed, revision


@contextmanager
def leaving_a_core() -> Iterator[None]:
    """Give torch one thread fewer while the block runs, for the ranking and the browser."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Embeddings:
    """The unit vectors of the pool's rows, and of phrases such as class names and searches.

    One thread loads the encoder and embeds. Others say what they need first, and use what there is.
    """

    def __init__(self, pool: Pool) -> None:
        self.vectors = np.zeros((0, 0), np.float32)
        """A vector for each row that the pool has room for, once any is known."""
        self.is_embedded = np.zeros(len(pool.keys), bool)
        self._pool = pool
        self._embed: Embed | None = None
        self._phrases: dict[str, np.ndarray] = {}
        self._wanted_phrases: list[str] = []
        self._wanted_rows = np.zeros(0, int)
        self._batch_rows = 16
        self._lock = threading.Lock()
        self._cache: _Cache | None = None
        self._rows_looked_up = 0

    @property
    def is_loaded(self) -> bool:
        return self._embed is not None

    def open_cache(self, encoder: str, corpus: object) -> None:
        folder = paths.to_path(encoder)
        files = paths.listing(folder) if folder.is_dir() else encoder
        self._cache = _Cache(paths.cache_folder() / "embeddings" / digest(files, _TOKENS, corpus))

    def load(self, encoder: str) -> None:
        assert self._cache
        # The cached vectors pin the encoder, which may have changed on the Hub since they were made.
        self._embed, self._cache.revision = load_encoder(encoder, self._cache.revision)

    def of_phrase(self, phrase: str) -> np.ndarray | None:
        if self._cache and phrase not in self._phrases:
            is_found, vectors = self._cache.find(np.array([text_key(phrase)], np.uint64))
            if is_found[0]:
                self._phrases[phrase] = vectors[0].astype(np.float32)
        return self._phrases.get(phrase)

    def want(self, phrases: Iterable[str], rows: np.ndarray) -> None:
        """Say what is to be embedded before anything else, in place of what was wanted before."""
        self._wanted_phrases = [phrase for phrase in phrases if self.of_phrase(phrase) is None]
        self._wanted_rows = rows

    @property
    def lacks_wanted(self) -> bool:
        is_missing = any(phrase not in self._phrases for phrase in self._wanted_phrases)
        return is_missing or not self.is_embedded[self._wanted_rows].all()

    def look_up_new_rows(self) -> int:
        """Take the cached vectors of the rows that have joined the pool, and return the pool's size."""
        if not self._cache:
            return len(self._pool)
        with self._lock:
            rows = np.arange(self._rows_looked_up, size := len(self._pool))
            is_found, vectors = self._cache.find(self._pool.keys[rows])
            self._set(rows[is_found], vectors)
            self._rows_looked_up = size
            return size

    def embed_some(self) -> bool:
        """Embed for a fraction of a second, and return whether there was anything to embed."""
        assert self._embed and self._cache
        if phrases := [phrase for phrase in self._wanted_phrases if self.of_phrase(phrase) is None]:
            vectors = self._embed(pa.array([phrase[:_CHARACTERS] for phrase in phrases]))
            self._phrases.update(zip(phrases, vectors, strict=True))
            self._cache.add(np.array(list(map(text_key, phrases)), np.uint64), vectors)
            return True
        size, wanted = self.look_up_new_rows(), self._wanted_rows
        rows = wanted[~self.is_embedded[wanted]][: self._batch_rows]
        if not len(rows):
            # In random order, those that are embedded are a fair sample at any moment.
            rows = self._pool.shuffled(np.flatnonzero(~self.is_embedded[:size]), self._batch_rows)
        if not len(rows):
            self.save()
            return False
        started = time.monotonic()
        vectors = self._embed(pa.array(self._pool.texts(rows, _CHARACTERS)))
        fitting = int(len(rows) * _SECONDS_PER_BATCH / (time.monotonic() - started + 1e-6))
        self._batch_rows = max(8, min(fitting, 2 * self._batch_rows, 8192))
        with self._lock:
            self._set(rows, vectors)
        self._cache.add(self._pool.keys[rows], vectors)
        return True

    def save(self) -> None:
        if self._cache:
            self._cache.save()

    def _set(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        if not len(rows):
            return
        if not len(self.vectors):
            # Only the pages that are written to take memory.
            self.vectors = np.zeros((len(self.is_embedded), vectors.shape[1]), np.float32)
        self.vectors[rows] = vectors
        self.is_embedded[rows] = True


class _Cache:
    """Vectors by the keys of their texts, in a folder of files that are each written once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        pin = folder / "revision.json"
        self.revision: str | None = read_json(pin) if pin.is_file() else None
        stored = [np.load(file) for file in folder.glob("*.npy")]
        self._stored = np.concatenate(stored) if stored else _entries(np.zeros(0), np.zeros((0, 1)))
        self._order = np.argsort(self._stored["key"])
        self._sorted_keys = self._stored["key"][self._order]
        self._unsaved: list[np.ndarray] = []
        self._saved_at = time.monotonic()

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return whether each key was stored when the session began, and the vectors of those that were."""
        places = np.searchsorted(self._sorted_keys, keys)
        is_found = np.searchsorted(self._sorted_keys, keys, "right") > places
        return is_found, self._stored["vector"][self._order[places[is_found]]]

    def add(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        self._unsaved.append(_entries(keys, vectors))
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, [], time.monotonic()
        if not unsaved:
            return
        # A cache that cannot be written only costs the next session some time.
        with suppress(ProprayError, OSError):
            write_json(self._folder / "revision.json", self.revision)
            with atomic_write(self._folder / f"{uuid.uuid4().hex}.npy") as draft, draft.open("wb") as file:
                np.save(file, np.concatenate(unsaved))


def _entries(keys: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    entries = np.empty(len(keys), [("key", np.uint64), ("vector", np.float16, vectors.shape[1:])])
    entries["key"], entries["vector"] = keys, vectors
    return entries
