"""Tracks a cluster's nodes during one job, and checks that they can run it."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from propray.backends.base import JobRequirements
from propray.backends.ray.autoscaling import autoscaler_nodes, spare_nodes
from propray.backends.ray.session import RaySession
from propray.backends.ray.sizing import Capacity, Node
from propray.errors import ConfigError

_HEAD = "node:__internal_head__"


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

    def capacity(self) -> Capacity:
        """Return the cluster's live, spare and lost nodes.

        The first call checks the job's needs. Later calls check that new nodes can see the job's files.
        """
        with self._lock:
            self._session.connect()
            live = nodes(alive=True)
            spare = spare_nodes(self._promised, [node for node in live.values() if _HEAD not in node])
            lost = [node for node_id, node in self._seen.items() if node_id not in live]
            capacity = Capacity(list(live.values()), spare, lost)
            if not self._seen:
                for resources in self._needs.stage_resources:
                    capacity.check(resources)
            self._check_shared_paths(
                [node_id for node_id, node in live.items() if node.get("CPU") and node_id not in self._seen]
            )
            self._seen.update(live)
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


def _paths_unseen_by(is_written: Mapping[Path, bool], node_ids: Sequence[str]) -> list[Path]:
    """Return the paths that at least one of the nodes cannot see.

    A path that is only read just has to exist there, since a copy will do. A folder that is written to must
    be shared, so it gets a new file for the nodes to find.
    """
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with ExitStack() as cleanup:
        probes = {path: str(_nearest_existing(path)) for path in is_written}
        for path in filter(is_written.get, is_written):
            path.mkdir(parents=True, exist_ok=True)
            probes[path] = cleanup.enter_context(
                tempfile.NamedTemporaryFile(prefix=".propray-", dir=path)
            ).name
        find_missing: Any = ray.remote(num_cpus=0)(
            lambda names: [name for name in names if not Path(name).exists()]
        )
        replies = [
            find_missing.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node_id, soft=False)
            ).remote([*probes.values()])
            for node_id in node_ids
        ]
        missing = set()
        for reply in replies:
            try:
                missing.update(ray.get(reply))
            except RayError:
                continue  # The node has gone meanwhile.
    return [path for path, probe in probes.items() if probe in missing]


def _nearest_existing(path: Path) -> Path:
    """Return the path if it exists, or else the closest folder above it that does."""
    return next(candidate for candidate in (path, *path.parents) if candidate.exists())
