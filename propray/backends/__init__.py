"""The backends, which run work either in this process or on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from propray import gauges
from propray.backends.base import Backend, JobRequirements
from propray.backends.local import LocalBackend
from propray.errors import ConfigError, full_disk, suggest
from propray.paths import AnyPath


@contextmanager
def open_backend(name: str, log: AnyPath, needs: JobRequirements) -> Iterator[Backend]:
    """Yield the backend called `name`, which is `local`, `ray` or `auto`.

    `auto` is `ray`, except that it tags a single shard in this process if the cluster is this machine.
    Ray is imported and started only when there is work for it, and its messages go to `log`.
    """
    try:
        if name == "local":
            yield LocalBackend()
        elif name in ("ray", "auto"):
            from propray.backends.ray.backend import RayBackend
            from propray.backends.ray.cluster import Cluster
            from propray.backends.ray.session import RaySession

            with RaySession(log) as session:
                backend = RayBackend(session, Cluster(session, needs), optional=name == "auto")
                try:
                    yield backend
                finally:
                    backend.free_trainers()
        else:
            raise ConfigError(f"Unknown backend {name}. {suggest(name, ('auto', 'ray', 'local'))}")
    except Exception as error:
        if message := full_disk(error):
            raise message from None
        raise
    finally:
        gauges.clear()
