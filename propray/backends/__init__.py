"""The backends, which run work either in this process or on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager

from propray import gauges
from propray.backends.base import Backend, JobRequirements
from propray.backends.hardware import check_this_machine
from propray.backends.local import LocalBackend
from propray.errors import ConfigError, failed_write, suggest
from propray.paths import AnyPath


@contextmanager
def open_backend(name: str, log: AnyPath, needs: JobRequirements) -> Iterator[Backend]:
    """Yield the backend called `name`, which is `local`, `ray` or `auto`.

    `auto` is `ray`, except that it tags a single shard in this process if the cluster is this machine.
    Hardware that cannot meet the `needs` is refused at once, before anything is written. A private Ray is
    imported and started only when there is work for it. Ray's messages go to `log`.
    """
    try:
        if name == "local":
            check_this_machine(needs.stage_resources, on_ray=False)
            yield LocalBackend()
        elif name in ("ray", "auto"):
            from propray.backends.ray.backend import RayBackend
            from propray.backends.ray.cluster import Cluster
            from propray.backends.ray.session import RaySession

            with RaySession(log) as session:
                cluster = Cluster(session, needs)
                cluster.check_hardware()
                backend = RayBackend(session, cluster, optional=name == "auto")
                try:
                    yield backend
                finally:
                    backend.free_trainers()
        else:
            raise ConfigError(f"Unknown backend {name}. {suggest(name, ('auto', 'ray', 'local'))}")
    except Exception as error:
        if message := failed_write(error):
            raise message from None
        raise
    finally:
        gauges.clear()
