"""The nodes of a cluster over the time of one job, and whether they can do it."""

import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from propray.backends.base import Needs
from propray.backends.ray.autoscaling import promised_workers, spare_workers
from propray.backends.ray.session import RaySession
from propray.backends.ray.sizing import Capacity, Node
from propray.errors import ConfigError

_HEAD = "node:__internal_head__"


def nodes(*, alive: bool) -> dict[str, Node]:
    """By id."""
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"] == alive}


class Cluster:
    def __init__(self, session: RaySession, needs: Needs) -> None:
        self._session, self._needs = session, needs
        self._promised = [] if session.private else promised_workers()
        self._seen: dict[str, Node] = {}
        self._lock = threading.Lock()

    def capacity(self) -> Capacity:
        """The first call checks the job's needs, and later ones that new nodes see its files."""
        with self._lock:
            self._session.connect()
            live = nodes(alive=True)
            spare = spare_workers(self._promised, [node for node in live.values() if _HEAD not in node])
            lost = [node for name, node in self._seen.items() if name not in live]
            capacity = Capacity(list(live.values()), spare, lost)
            for resources in () if self._seen else self._needs.stage_resources:
                capacity.check(resources)
            self._check_disk(
                [name for name, node in live.items() if node.get("CPU") and name not in self._seen]
            )
            self._seen.update(live)
        return capacity

    def _check_disk(self, new: Sequence[str]) -> None:
        import ray

        needs = self._needs
        local = {
            path: role for path, role in {**needs.writes, **needs.reads}.items() if isinstance(path, Path)
        }
        others = [name for name in new if name != ray.get_runtime_context().get_node_id()]
        if local and others:
            unseen = _unseen({path: path in needs.writes for path in local}, others)
        else:
            # Nobody can be asked yet, but no node that is added will share this machine's own disk.
            own = Path("/").stat().st_dev if self._promised and not self._seen else None
            unseen = [path for path in local if path in needs.writes and _nearest(path).stat().st_dev == own]
        if unseen:
            raise ConfigError(
                f"{local[unseen[0]]} is {unseen[0]}, which other nodes of the cluster cannot see. "
                "Move it to s3://BUCKET/PREFIX, or to a disk that every node mounts at this path."
            )


def _unseen(written: Mapping[Path, bool], others: Sequence[str]) -> list[Path]:
    """A copy will do for reading. A folder that is written to gets a new file for the nodes to find."""
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with ExitStack() as held:
        signs = {path: str(_nearest(path)) for path in written}
        for path in filter(written.get, written):
            path.mkdir(parents=True, exist_ok=True)
            signs[path] = held.enter_context(tempfile.NamedTemporaryFile(prefix=".propray-", dir=path)).name
        look: Any = ray.remote(num_cpus=0)(lambda names: [name for name in names if not Path(name).exists()])
        asked = [
            look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote(
                [*signs.values()]
            )
            for node in others
        ]
        missing = set()
        for answer in asked:
            try:
                missing.update(ray.get(answer))
            except RayError:
                continue  # The node has gone meanwhile.
    return [path for path, sign in signs.items() if sign in missing]


def _nearest(path: Path) -> Path:
    """The path, or the closest folder above it that exists."""
    return next(own for own in (path, *path.parents) if own.exists())
