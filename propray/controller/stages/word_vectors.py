"""Makes an untrained GRU encoder from a file of word vectors."""

from collections.abc import Sequence
from dataclasses import replace

from propray import progress
from propray.controller.plan.iteration import Iteration
from propray.formats.files.vectors import read_vectors
from propray.nn import gru
from propray.nn.encoders import quiet_transformers
from propray.paths import AnyPath, to_path, writable_folder
from propray.recipe.model import ModelConfig
from propray.records import Record


def build_encoder(model: ModelConfig, gold: Sequence[Record], folder: AnyPath) -> None:
    gold_words = {word for record in gold for word in gru.words_of(record.text)}
    words, vectors = read_vectors(to_path(model.encoder), model.vocabulary, gold_words)
    progress.note(
        f"Word vectors: {len(words):,} are kept, which cover {len(gold_words & set(words)):,} of the gold's "
        f"{len(gold_words):,} distinct words."
    )
    with writable_folder(folder) as draft, quiet_transformers():
        gru.save_gru(words, vectors, model.gru_size, draft)


def with_encoder(planned: Iteration, folder: AnyPath) -> Iteration:
    """Return the iteration with `model.encoder` set to `folder`."""
    model = planned.recipe.model.model_copy(update={"encoder": str(folder)})
    return replace(planned, recipe=planned.recipe.model_copy(update={"model": model}))
