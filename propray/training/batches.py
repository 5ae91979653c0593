"""Reads and packs the examples of each step on the host, one step ahead of the device."""

import math
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from propray.arrays import Examples, concatenate_examples
from propray.nn.batch import Batch, pack
from propray.training.distributed import ProcessGroup
from propray.training.examples import ExampleFiles
from propray.training.job import TrainJob
from propray.training.mixer import Draw, Mixer


class DrawnBatch(NamedTuple):
    """The inputs and targets of one forward pass, and where each row was drawn from, ordered by source."""

    batch: Batch
    draws: Sequence[Draw]


class StepBatches:
    """This worker's batches for each step: one for each forward pass that the step accumulates."""

    def __init__(self, job: TrainJob, group: ProcessGroup) -> None:
        self._job, self._group = job, group
        self.sources = [ExampleFiles(source.files) for source in job.sources]
        self.mixer = Mixer(
            [len(examples) for examples in self.sources],
            [source.share for source in job.sources],
            job.train.batch_size,
            job.steps,
            job.seed,
            length=lambda draw: self.sources[draw.source].token_count(draw.row),
        )
        self._thread = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[list[DrawnBatch]]] = {}

    def __call__(self, step: int) -> list[DrawnBatch]:
        """Return the step's batches on the device, and start on those of the next."""
        packed = self._ahead[step].result() if step in self._ahead else self._pack(step)
        is_last = step + 1 >= self._job.steps
        self._ahead = {} if is_last else {step + 1: self._thread.submit(self._pack, step + 1)}
        return [DrawnBatch(batch.to(self._group.device), draws) for batch, draws in packed]

    def read(self, draws: Sequence[Draw]) -> Examples:
        """Return the examples of these draws, in their order."""
        return concatenate_examples(
            [
                self.sources[source].take([draw.row for draw in run])
                for source, run in groupby(draws, attrgetter("source"))
            ]
        )

    def _pack(self, step: int) -> list[DrawnBatch]:
        draws = self._group.share(self.mixer.batch(step))
        size = math.ceil(len(draws) / self._job.train.accumulation)
        parts = (sorted(draws[first : first + size]) for first in range(0, len(draws), size))
        return [DrawnBatch(pack(self.read(part)).pinned_for(self._group.device), part) for part in parts]
