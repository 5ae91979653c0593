"""Tags shards on a pool of Ray actors.

Ray restarts actors that die, and a ledger stops the job when one shard keeps killing them.
"""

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
_MAX_SHARDS_PER_CALL = 16
_CALLS_PER_WORKER = 16
_SECONDS_TO_LOAD = 600


def tag_on_actors(job: TagJob, shards: Sequence[Shard], workers: Workers) -> Iterator[tuple[int, Totals]]:
    """Tag the shards, and yield each one's index and totals once it is committed, in any order.

    Only shard numbers pass through Ray Data. Actors read and commit the rows themselves.
    """
    import ray
    from ray.data import ActorPoolStrategy

    actor_count = min(workers.count, len(shards))
    # Several shards per call let an actor overlap them; many calls per actor let all finish together.
    per_call = max(1, min(_MAX_SHARDS_PER_CALL, len(shards) // (actor_count * _CALLS_PER_WORKER)))
    calls = [range(first, min(first + per_call, len(shards))) for first in range(0, len(shards), per_call)]
    rows_per_actor = sum(len(shard.rows) for shard in shards) // actor_count
    # The ledger must outlive every worker node, and a soft affinity would let Ray move it to one.
    beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    pinned_ledger: Any = ray.remote(num_cpus=0, label_selector=beside_driver)(Ledger)
    ledger = pinned_ledger.remote()
    try:
        with work_items(len(calls)) as items:
            tagged = items.map_batches(
                _TagActor,
                fn_constructor_args=(job, shards, calls, ledger, workers, rows_per_actor),
                batch_size=1,
                compute=ActorPoolStrategy(size=actor_count, max_tasks_in_flight_per_actor=1),
                num_cpus=workers.cpus,
                num_gpus=workers.gpus,
            )
        for index, (totals, retries) in results(tagged):
            gauges.count_retries(retries)
            yield from zip(calls[index], totals, strict=True)
    finally:
        ray.kill(ledger)


class Ledger:
    """A record of the node on which each attempt at a shard began.

    A worker that died with its node is not held against the shard.
    """

    def __init__(self) -> None:
        self._nodes: dict[int, list[str]] = defaultdict(list)

    def begin(self, numbers: Sequence[int], node: str) -> int:
        """Record an attempt at these shards, and return the most workers that any has killed so far."""
        earlier = [self._nodes[number] for number in numbers if self._nodes[number]]
        alive = self._alive() if earlier else set()
        deaths = max((sum(node in alive for node in nodes) for nodes in earlier), default=0)
        for number in numbers:
            self._nodes[number].append(node)
        return deaths

    def tried(self, numbers: Sequence[int]) -> int:
        """Return the largest number of attempts begun at any of these shards."""
        return max(len(self._nodes[number]) for number in numbers)

    def _alive(self) -> set[str]:
        return set(cluster.nodes(alive=True))


class _TagActor:
    """A Ray Data actor that takes an index into `calls` and tags the shards of that call."""

    def __init__(
        self,
        job: TagJob,
        shards: Sequence[Shard],
        calls: Sequence[range],
        ledger: Any,
        workers: Workers,
        rows: int,
    ) -> None:
        self._job, self._shards, self._calls, self._ledger = job, shards, calls, ledger
        self._workers, self._rows = workers, rows
        # The model loads in the first call, where a death is counted. Ray retries a constructor for ever.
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
                # A retry tags one shard at a time, so that only the shard at fault is blamed.
                outputs = [(number, self._shards[number].output) for number in numbers]
                totals = [
                    read_totals(path) if path.is_file() else self._tag([number])[0]
                    for number, path in outputs
                ]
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
            # Reading the shard may be what kills the worker, so it is risked only once.
            first_row_hint = (
                f", which starts with the row {shards[0].rows.read()[0].id!r}" if deaths == _ATTEMPTS else ""
            )
            raise ProprayError(
                f"{deaths} workers died or hung on the shard {shards[0].output}{first_row_hint}. Give them "
                "more memory with fewer workers, or remove the row at fault. The finished shards are kept."
            )
        if self._tagger is None:
            prepare_worker(self._workers)
            self._tagger = ShardTagger(self._job, self._rows)
            self._heartbeat()
        return list(self._tagger(shards, self._heartbeat))

    def _heartbeat(self, grace: float = 0) -> None:
        """Restart the timer that ends this process after the job's patience plus `grace` seconds."""
        # This timer needs no interpreter lock, so it ends the process wherever that hangs.
        faulthandler.dump_traceback_later(self._job.patience + grace, exit=True, file=sys.__stderr__ or 2)
