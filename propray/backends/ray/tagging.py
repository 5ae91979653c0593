"""The pool of tagging actors. Ray restarts those that die; a ledger stops a shard that keeps killing them."""

import faulthandler
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from propray import gauges
from propray.backends.ray import cluster
from propray.backends.ray.data import results, work_items
from propray.backends.ray.sizing import Workers
from propray.backends.ray.worker import prepare_worker
from propray.errors import ProprayError
from propray.inference.worker import Shard, ShardTagger, TagJob, Totals, read_totals

_ATTEMPTS = 3
_MOST_SHARDS_PER_CALL = 16
_CALLS_PER_WORKER = 16
_SECONDS_TO_LOAD = 600


def tag_on_actors(job: TagJob, shards: Sequence[Shard], crew: Workers) -> Iterator[tuple[int, Totals]]:
    """Only shard numbers pass through Ray Data. Actors read and commit the rows themselves."""
    import ray
    from ray.data import ActorPoolStrategy

    workers = min(crew.workers, len(shards))
    # Several shards to a call let an actor overlap them; many calls to a worker let all end together.
    size = max(1, min(_MOST_SHARDS_PER_CALL, len(shards) // (workers * _CALLS_PER_WORKER)))
    calls = [range(first, min(first + size, len(shards))) for first in range(0, len(shards), size)]
    rows_each = sum(len(shard.rows) for shard in shards) // workers
    # It must outlive every worker node, and a soft affinity would let Ray move it to one.
    beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    pinned: Any = ray.remote(num_cpus=0, label_selector=beside_driver)(Ledger)
    ledger = pinned.remote()
    try:
        with work_items(len(calls)) as items:
            tagged = items.map_batches(
                _TagActor,
                fn_constructor_args=(job, shards, calls, ledger, crew, rows_each),
                batch_size=1,
                compute=ActorPoolStrategy(size=workers, max_tasks_in_flight_per_actor=1),
                num_cpus=crew.cpus,
                num_gpus=crew.gpus,
            )
        for index, (totals, retries) in results(tagged):
            gauges.count_retries(retries)
            yield from zip(calls[index], totals, strict=True)
    finally:
        ray.kill(ledger)


class Ledger:
    """Where each shard has been begun. A worker that died with its node is not held against the shard."""

    def __init__(self) -> None:
        self._nodes: dict[int, list[str]] = defaultdict(list)

    def begin(self, numbers: Sequence[int], node: str) -> int:
        """Note an attempt at these shards, and return how many workers any of them has cost so far."""
        earlier = [self._nodes[number] for number in numbers if self._nodes[number]]
        alive = self._alive() if earlier else set()
        deaths = max((sum(node in alive for node in nodes) for nodes in earlier), default=0)
        for number in numbers:
            self._nodes[number].append(node)
        return deaths

    def tried(self, numbers: Sequence[int]) -> int:
        """How often any of these shards has been begun."""
        return max(len(self._nodes[number]) for number in numbers)

    def _alive(self) -> set[str]:
        return set(cluster.nodes(alive=True))


class _TagActor:
    def __init__(
        self,
        job: TagJob,
        shards: Sequence[Shard],
        calls: Sequence[range],
        ledger: Any,
        crew: Workers,
        rows: int,
    ) -> None:
        self._job, self._shards, self._calls, self._ledger = job, shards, calls, ledger
        self._crew, self._rows = crew, rows
        # Loaded in the first call, where a death is counted; Ray would repeat a constructor for ever.
        self._tagger: ShardTagger | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        import ray

        (index,) = batch["index"]
        numbers = self._calls[index]
        result: tuple[list[Totals], int] | ProprayError
        try:
            if not (retries := ray.get(self._ledger.tried.remote(numbers))):
                totals = self._tag(numbers)
            else:
                # One at a time, so that only the shard at fault is blamed.
                outputs = [(number, self._shards[number].output) for number in numbers]
                totals = [read_totals(path) if path.is_file() else self._tag([n])[0] for n, path in outputs]
            result = totals, retries
        except ProprayError as error:
            result = error
        finally:
            faulthandler.cancel_dump_traceback_later()
        return {"index": [index], "result": [pickle.dumps(result)]}

    def _tag(self, numbers: Sequence[int]) -> list[Totals]:
        import ray

        shards = [self._shards[number] for number in numbers]
        deaths = ray.get(self._ledger.begin.remote(numbers, ray.get_runtime_context().get_node_id()))
        self._heartbeat(_SECONDS_TO_LOAD if self._tagger is None else 0)
        if deaths >= _ATTEMPTS:
            # Reading may itself be what kills, so it is risked once.
            start = (
                f", which starts with the row {shards[0].rows.read()[0].id!r}" if deaths == _ATTEMPTS else ""
            )
            raise ProprayError(
                f"{deaths} workers died or hung on the shard {shards[0].output}{start}. Give them more "
                "memory with fewer workers, or remove the row at fault. The finished shards are kept."
            )
        if self._tagger is None:
            prepare_worker(self._crew)
            self._tagger = ShardTagger(self._job, self._rows)
            self._heartbeat()
        return list(self._tagger(shards, self._heartbeat))

    def _heartbeat(self, grace: float = 0) -> None:
        # This timer needs no interpreter lock, so it ends the process wherever that hangs.
        faulthandler.dump_traceback_later(self._job.patience + grace, exit=True, file=sys.__stderr__ or 2)
