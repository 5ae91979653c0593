"""Where work runs: in this process, or on Ray."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from propray.backends.local import LocalBackend
from propray.controller.backend import Backend
from propray.errors import ConfigError, suggest
from propray.paths import Place


@contextmanager
def open_backend(name: str, log: Place) -> Iterator[Backend]:
    """Ray is imported and started only when there is work for it, and its chatter goes to `log`."""
    if name == "local":
        yield LocalBackend()
    elif name == "ray":
        from propray.backends.on_ray import RayBackend
        from propray.backends.ray_session import RaySession

        with RaySession(log if isinstance(log, Path) else Path(".propray/ray.log").resolve()) as session:
            yield RayBackend(session)
    else:
        raise ConfigError(f"Unknown backend {name}. {suggest(name, ('ray', 'local'))}")
