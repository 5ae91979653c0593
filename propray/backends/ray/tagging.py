"""Tags shards on a pool of Ray actors.

Ray restarts actors that die, and a log of attempts stops the job when one task keeps killing them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from propray import gauges, progress
from propray.backends.base import Show
from propray.backends.ray import cluster
from propray.backends.ray.data import results, work_items
from propray.backends.ray.sizing import Workers
from propray.backends.ray.tagging_actor import TagActor
from propray.inference.shards import Task, Totals
from propray.inference.worker import TagJob

_MAX_SHARDS_PER_CALL = 16
_CALLS_PER_WORKER = 48
_SECONDS_BETWEEN_LOOKS = 1
_CONCURRENT_CALLS = 3
"""An actor reads one shard, computes a second and writes a third."""


def tag_on_actors(
    job: TagJob, tasks: Sequence[Task], workers: Workers, show: Show
) -> Iterator[tuple[int, Any]]:
    """Carry out the tasks, and yield the index and the results of each once it has ended, in any order.

    Only the tasks' numbers pass through Ray Data. Actors read and commit the rows themselves.
    """
    import ray
    from ray.data import ActorPoolStrategy

    actor_count = min(workers.count, len(tasks))
    # Each call costs Ray some work, but many calls for each actor let all actors finish together.
    fitting = _MAX_SHARDS_PER_CALL // max(task.expected_shards for task in tasks)
    per_call = max(1, min(fitting, len(tasks) // (actor_count * _CALLS_PER_WORKER)))
    calls = [range(first, min(first + per_call, len(tasks))) for first in range(0, len(tasks), per_call)]
    # The first actor to start must leave calls for the others.
    concurrency = min(_CONCURRENT_CALLS, len(calls) // actor_count)
    actors = ActorPoolStrategy(
        size=actor_count,
        max_tasks_in_flight_per_actor=concurrency,
        max_concurrent_calls_per_actor=concurrency,
        enable_true_multi_threading=True,
    )
    rows_per_actor = sum(task.expected_rows for task in tasks) // actor_count
    # The log must outlive every worker node, and a soft affinity would let Ray move it to one.
    beside_driver = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
    pinned_log: Any = ray.remote(num_cpus=0, label_selector=beside_driver)(AttemptLog)
    attempt_log = pinned_log.remote()

    def show_committed() -> None:
        # Whatever keeps the log from answering also ends the job, in its own thread.
        with suppress(ray.exceptions.RayError):
            for totals in ray.get(attempt_log.take_committed.remote(), timeout=10):
                show(totals)

    try:
        with work_items(len(calls)) as items:
            tagged = items.map_batches(
                TagActor,
                fn_constructor_args=(job, tasks, calls, attempt_log, workers, rows_per_actor),
                batch_size=1,
                compute=actors,
                num_cpus=workers.cpus,
                num_gpus=workers.gpus,
            )
        with progress.repeating(show_committed, _SECONDS_BETWEEN_LOOKS):
            for _, (numbered_results, retries) in results(tagged):
                gauges.count_retries(retries)
                yield from numbered_results
    finally:
        ray.kill(attempt_log)


class AttemptLog:
    """A record of the node on which each attempt at a task began, and of the shards committed meanwhile.

    A worker that died with its node, or before the task's latest shard, is not held against the task.
    """

    def __init__(self) -> None:
        self._nodes: dict[int, list[str]] = defaultdict(list)
        self._committed: list[Totals] = []

    def begin(self, numbers: Sequence[int], node: str) -> int:
        """Record an attempt at these tasks, and return the most workers that any has killed so far."""
        earlier = [self._nodes[number] for number in numbers if self._nodes[number]]
        alive = self._alive() if earlier else set()
        deaths = max((sum(node in alive for node in nodes) for nodes in earlier), default=0)
        for number in numbers:
            self._nodes[number].append(node)
        return deaths

    def commit(self, number: int, totals: Totals) -> None:
        del self._nodes[number][:-1]
        self._committed.append(totals)

    def take_committed(self) -> list[Totals]:
        committed, self._committed = self._committed, []
        return committed

    def tried(self, numbers: Sequence[int]) -> int:
        """Return the largest number of attempts begun at any of these tasks."""
        return max(len(self._nodes[number]) for number in numbers)

    def _alive(self) -> set[str]:
        return set(cluster.nodes(alive=True))
