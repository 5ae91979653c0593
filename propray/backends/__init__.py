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
    """Yield the backend called `name`, which is `local` or `ray`.

    Ray is imported and started only when there is work for it, and its messages go to `log`.
    """
    try:
        if name == "local":
            yield LocalBackend()
        elif name == "ray":
            from propray.backends.ray.backend import RayBackend
            from propray.backends.ray.cluster import Cluster
            from propray.backends.ray.session import RaySession

            with RaySession(log) as session:
                yield RayBackend(session, Cluster(session, needs))
        else:
            raise ConfigError(f"Unknown backend {name}. {suggest(name, ('ray', 'local'))}")
    except Exception as error:
        if message := full_disk(error):
            raise message from None
        raise
    finally:
        gauges.clear()
