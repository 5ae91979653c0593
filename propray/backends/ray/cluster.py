"""Tracks a cluster's nodes during one job, and checks that they can run it."""

import functools
import re
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from propray import progress
from propray.backends import hardware
from propray.backends.base import JobRequirements
from propray.backends.ray.autoscaling import autoscaler_nodes, spare_nodes
from propray.backends.ray.session import RaySession
from propray.backends.ray.sizing import Capacity, Node
from propray.errors import ConfigError

T = TypeVar("T")

_HEAD = "node:__internal_head__"
_APPLE_SILICON = re.compile(r"accelerator_type:M\d(-Pro|-Max|-Ultra)?")


def nodes(*, alive: bool) -> dict[str, Node]:
    """Return the resources of the live or the dead nodes, keyed by node id."""
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"] == alive}


class Cluster:
    """One job's view of a Ray cluster. It remembers the nodes it has seen, to tell which were lost."""

    def __init__(self, session: RaySession, needs: JobRequirements) -> None:
        self._session, self._needs = session, needs
        self._promised = [] if session.private else autoscaler_nodes()
        self._seen: dict[str, Node] = {}
        self._lock = threading.Lock()
        self._gpus_to_check = not session.private and any(stage.gpus != 0 for stage in needs.stage_resources)

    def check_hardware(self) -> None:
        """Refuse a job that the hardware cannot run. This writes nothing, and starts no private cluster."""
        if self._session.private:
            hardware.check_this_machine(self._needs.stage_resources, on_ray=True)
        else:
            self._session.join()
            self._checked_capacity(self._live_nodes())

    def capacity(self) -> Capacity:
        """Return the cluster's live, spare and lost nodes.

        The first call checks the job's needs. Later calls check that new nodes can see the job's files.
        """
        with self._lock:
            self._session.connect()
            live = self._live_nodes()
            capacity = self._checked_capacity(live)
            self._check_shared_paths(
                [node_id for node_id, node in live.items() if node.get("CPU") and node_id not in self._seen]
            )
            self._seen.update(live)
        return capacity

    def _live_nodes(self) -> dict[str, Node]:
        """Return the live nodes, without the GPUs that Ray counts but propray does not compute on."""
        live = nodes(alive=True)
        for node_id, node in live.items():
            is_mac = any(map(_APPLE_SILICON.fullmatch, node))
            if node.get("GPU") and (is_mac or (self._session.private and self._own_gpu_is_unusable)):
                live[node_id] = {**node, "GPU": 0}
        return live

    @functools.cached_property
    def _own_gpu_is_unusable(self) -> bool:
        fault = hardware.cuda_fault()
        # `check_hardware` has already reported on an NVIDIA card.
        if fault and not hardware.nvidia_gpu():
            _warn_of_idle_gpu(fault)
        return bool(fault)

    def _checked_capacity(self, live: Mapping[str, Node]) -> Capacity:
        """Return the capacity. Check the job's resources until it has begun, and the first GPU nodes seen."""
        spare = spare_nodes(self._promised, [node for node in live.values() if _HEAD not in node])
        lost = [node for node_id, node in self._seen.items() if node_id not in live]
        capacity = Capacity(list(live.values()), spare, lost)
        if not self._seen:
            for resources in self._needs.stage_resources:
                capacity.check(resources)
        if self._gpus_to_check and (gpu_nodes := [name for name, node in live.items() if node.get("GPU")]):
            if fault := next(filter(None, _on_each_node(hardware.check_worker_gpu, gpu_nodes)), None):
                _warn_of_idle_gpu(fault)
            self._gpus_to_check = False
        return capacity

    def _check_shared_paths(self, new_nodes: Sequence[str]) -> None:
        """Raise `ConfigError` if other nodes cannot see a local path that the job reads or writes."""
        import ray

        needs = self._needs
        local_paths = {
            path: role for path, role in {**needs.writes, **needs.reads}.items() if isinstance(path, Path)
        }
        other_nodes = [node_id for node_id in new_nodes if node_id != ray.get_runtime_context().get_node_id()]
        if local_paths and other_nodes:
            unseen = _paths_unseen_by({path: path in needs.writes for path in local_paths}, other_nodes)
        else:
            # No other node can be asked yet, but none that is added will share this machine's root disk.
            root_device = Path("/").stat().st_dev if self._promised and not self._seen else None
            unseen = [
                path
                for path in local_paths
                if path in needs.writes and _nearest_existing(path).stat().st_dev == root_device
            ]
        if unseen:
            raise ConfigError(
                f"{local_paths[unseen[0]]} is {unseen[0]}, which other nodes of the cluster cannot see. "
                "Move it to s3://BUCKET/PREFIX, or to a disk that every node mounts at this path."
            )


def _warn_of_idle_gpu(fault: str) -> None:
    progress.warn(f"Ray counts a GPU that torch cannot use: {fault}. The work there runs on CPUs.")


def _paths_unseen_by(is_written: Mapping[Path, bool], node_ids: Sequence[str]) -> list[Path]:
    """Return the paths that at least one of the nodes cannot see.

    A path that is only read just has to exist there, since a copy will do. A folder that is written to must
    be shared, so it gets a new file for the nodes to find.
    """
    with ExitStack() as cleanup:
        probes = {path: str(_nearest_existing(path)) for path in is_written}
        for path in filter(is_written.get, is_written):
            path.mkdir(parents=True, exist_ok=True)
            probes[path] = cleanup.enter_context(
                tempfile.NamedTemporaryFile(prefix=".propray-", dir=path)
            ).name
        replies = _on_each_node(
            lambda: [name for name in probes.values() if not Path(name).exists()], node_ids
        )
    return [path for path, probe in probes.items() if any(probe in missing for missing in replies)]


def _on_each_node(function: Callable[[], T], node_ids: Sequence[str]) -> list[T]:
    """Call `function` on each node, however busy, and return the results of those that have not gone."""
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # A process that has looked at the GPUs cannot hide them again, so it is not reused.
    task: Any = ray.remote(num_cpus=0, max_calls=1)(function)
    replies = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False)).remote()
        for node_id in node_ids
    ]
    results = []
    for reply in replies:
        try:
            results.append(ray.get(reply))
        except RayError as error:
            if isinstance(cause := getattr(error, "cause", None), ConfigError):
                raise cause from None
    return results


def _nearest_existing(path: Path) -> Path:
    """Return the path if it exists, or else the closest folder above it that does."""
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())
