"""The work of the stages that fit n-gram models: a student, a search for more silver, and mining."""

import functools
import io
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from propray import progress
from propray.backends.base import Backend, Resources
from propray.controller.stages.train import TrainSpec
from propray.gold.gold import Gold
from propray.inference.shards import Shard, TaggedRows
from propray.paths import AnyPath
from propray.pool.judging import Encoder
from propray.pool.pool import Pool, PoolRows
from propray.store.events import EventLog
from propray.store.files import atomic_write
from propray.store.stages import Stage
from propray.training.ngrams.job import NgramJob

_ON_A_CPU = Resources(gpus=0)
_ROWS_PER_SHARD = 1000
_TAKEN = "taken.npy"


def train_ngrams(
    spec: TrainSpec, gold: Gold, stage: Stage, backend: Backend, output: AnyPath
) -> dict[str, Any]:
    """Fit the n-gram model that `spec` describes into `output`, and return the training's summary."""
    from propray.training.ngrams.student import train_student

    progress.note(f"{spec.title}: fitting n-grams.")
    summary = backend.call(functools.partial(train_student, _job(spec, gold), output), _ON_A_CPU)
    events = EventLog(stage.events)
    events.append(0, {"train/loss": summary["loss"]})
    events.flush()
    if spec.silver:
        rate = spec.silver.summary["rows_per_worker_second"] * summary["bytes_per_row"] / 1e6
        summary["teacher_megabytes_per_second"] = rate
    return summary


def search_pool(
    spec: TrainSpec, gold: Gold, pool: Pool, taken: np.ndarray, count: int, backend: Backend, output: AnyPath
) -> dict[str, Any]:
    """Fit a scout to the spec's silver, and write the `count` units that it finds and are not `taken`."""
    from propray.pool.search import search
    from propray.training.ngrams.student import train_scout

    rare = backend.call(functools.partial(train_scout, _job(spec, gold), output / "scout"), _ON_A_CPU)
    positions = search(backend, pool, output / "scout", rare, count, taken)
    found = pool.subset(positions, output)
    sizes = []
    for number, start in enumerate(range(0, len(found), _ROWS_PER_SHARD)):
        rows = found.rows(start, min(len(found), start + _ROWS_PER_SHARD)).read()
        with atomic_write(output / f"{number:06}.parquet") as draft:
            pq.write_table(rows, draft, compression="zstd")
        sizes.append(len(rows))
    with atomic_write(output / _TAKEN) as draft, draft.open("wb") as file:
        np.save(file, np.union1d(taken, positions))
    return {"sizes": sizes}


def taken_after(search: Stage) -> np.ndarray:
    """Return the positions of all units that the teacher has been sent, up to and with this search."""
    return np.load(io.BytesIO((search.output / _TAKEN).read_bytes()))


def searched_shards(search: Stage, folder: AnyPath) -> list[Shard]:
    """Return shards that read the units which a search found, and write to `folder`."""
    names = {f"{number:06}.parquet": size for number, size in enumerate(search.summary["sizes"])}
    return [Shard(TaggedRows(search.output / name, size), folder / name) for name, size in names.items()]


def mine_pool(
    spec: TrainSpec, gold: Gold, sample: PoolRows, backend: Backend, output: AnyPath
) -> dict[str, Any]:
    """Fit an n-gram model to the gold's examples and a `sample` of the pool, and return the summary."""
    progress.note(f"Comparing {len(sample):,} units of the pool with {len(gold.train.records):,} examples.")
    work = functools.partial(_mine, spec, [record.text for record in gold.train.records], sample, output)
    return backend.call(work, Resources.of(spec.planned.recipe.tag))


def _mine(spec: TrainSpec, examples: list[str], sample: PoolRows, output: AnyPath) -> dict[str, Any]:
    from propray.training.ngrams.job import stored_settings
    from propray.training.ngrams.mining import mine

    recipe, texts = spec.planned.recipe, sample.read(["text"])["text"].cast(pa.large_string())
    encoder = Encoder(recipe.model.encoder, recipe.model.revision, recipe.tag.precision)
    settings = stored_settings(spec.planned.settings)
    return mine(examples, texts.combine_chunks(), settings, encoder.embed, recipe.seed, output)


def _job(spec: TrainSpec, gold: Gold) -> NgramJob:
    recipe, records = spec.planned.recipe, spec.subset.training_records(gold, spec.planned.recipe)
    job = NgramJob(recipe, spec.iteration, spec.planned.settings, records, gold.picking_records, [], [], None)
    if not (silver := spec.silver):
        return job
    searched = [shard.output for shard in silver.searched]
    return replace(job, silver=silver.files, searched=searched, teacher=silver.teacher)
