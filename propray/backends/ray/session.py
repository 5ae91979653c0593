"""Joins the Ray cluster at hand, or starts a private one that contacts no outside host."""

import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from propray import gauges, progress
from propray.backends.ray import log as ray_log
from propray.errors import ConfigError, ProprayError
from propray.paths import AnyPath, s3

_SECONDS_BETWEEN_READINGS = 2

TOKEN_REMEDY = (
    "Put the cluster's token in RAY_AUTH_TOKEN or ~/.ray/auth_token, "
    "or set RAY_AUTH_MODE=disabled if it has none."
)


class RaySession:
    """A connection to Ray that is opened by `join` or `connect`, and closed when the `with` block ends."""

    def __init__(self, log: AnyPath) -> None:
        self.log = log
        ray = sys.modules.get("ray")
        self.private = not (os.environ.get("RAY_ADDRESS") or (ray and ray.is_initialized()))
        """Whether the cluster is this machine alone, started by this session."""
        self._cleanup = ExitStack()
        self.connected = self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._closed = True
        self._cleanup.__exit__(*error)

    def join(self) -> None:
        """Join a cluster that is not private. No log is written until `connect` is called."""
        import ray

        if not ray.is_initialized():
            discard_log = self._cleanup.enter_context(ray_log.logging_to(Path(os.devnull)))
            _join_cluster(os.environ["RAY_ADDRESS"])
            self._cleanup.callback(ray.shutdown)
            discard_log()

    def connect(self) -> None:
        """Start or join the cluster, and begin its log and gauges, unless this session has done so."""
        # A sweep's threads outlive an interrupt, and Ray would start a new cluster for them.
        if self._closed:
            raise ProprayError("Stopped.")
        if self.connected:
            return
        if self.private:
            progress.note(f"Starting Ray on this machine. Its log is {self.log}.")
            self._cleanup.enter_context(environment(_private_settings()))
        else:
            self.join()
        import ray
        import ray.data
        import ray.train

        self._log_file = self._cleanup.enter_context(ray_log.local_log_file(self.log))
        attach_log = self._cleanup.enter_context(ray_log.logging_to(self._log_file))
        if not ray.is_initialized():
            self._start_private_cluster()
            self._cleanup.callback(ray.shutdown)
            attach_log()
        ray_log.silence_restart_notice()
        self._cleanup.enter_context(publishing(str(self.log.parent)))
        self.connected = True

    def _start_private_cluster(self) -> None:
        import ray

        # Ray's sockets go here, and their paths may be only about a hundred bytes long.
        scratch = self.scratch = Path(
            tempfile.mkdtemp(prefix="propray-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
        )
        self._cleanup.push(lambda failure, *_: self._collect_logs_and_clean_up(scratch, failure))
        # Without this file in its home folder, a head node asks three clouds' metadata services where it is.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")
        home = Path.home()
        # The tokens of `aws sso login` are always looked up under HOME, which is replaced below.
        (scratch / ".aws").symlink_to(home / ".aws")
        real_paths = {"XDG_CACHE_HOME": str(home / ".cache"), "PYTHONUSERBASE": str(home / ".local")}
        with environment({**real_paths, **os.environ, "HOME": str(scratch)}):
            ray.init(
                address="local",
                include_dashboard=False,
                _temp_dir=str(scratch),
                log_to_driver=False,
                configure_logging=False,
            )

    def _collect_logs_and_clean_up(self, scratch: Path, failure: type[BaseException] | None) -> None:
        """Append what workers printed to the log; keep the rest of Ray's logs only after a failure."""
        with self._log_file.open("ab") as log:
            for path in sorted(scratch.glob("session_latest/logs/worker-*.err")):
                log.write(path.read_bytes())
            if failure:
                log.write(f"Ray's own logs are in {scratch}/session_latest/logs\n".encode())
        if not failure:
            shutil.rmtree(scratch, ignore_errors=True)


def _join_cluster(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    if address.startswith("http"):
        raise ConfigError(
            f"RAY_ADDRESS is the Jobs API at {address}. Use `propray submit --address {address} -- ...`, "
            "or unset it to work on this machine."
        )
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        # Ray itself would go on trying for minutes.
        if port.isdigit():
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        runtime_env = {"env_vars": s3.access_settings()} if s3.access_settings() else None
        # A submitted job already has these variables, which Ray would call a conflict.
        with environment({"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}):
            ray.init(log_to_driver=False, configure_logging=False, runtime_env=runtime_env)
    except AuthenticationError:
        raise ConfigError(f"Ray at {address} refused this machine's token. {TOKEN_REMEDY}") from None
    except (OSError, ValueError) as error:
        raise ConfigError(
            f"Cannot reach Ray at {address}: {error}\nCheck RAY_ADDRESS, or unset it to work on this machine."
        ) from None


def _private_settings() -> dict[str, str]:
    """Return the environment variables for a private cluster. Values that the user has set win.

    Ray reads these variables when it is imported.
    """
    defaults = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",
        # Keeps every Ray port on loopback.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        # Other stages can hold this machine's cores for longer than the 60 s that Ray waits for them.
        "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "300",
        # Ray Train notices that its workers have ended only at its next check.
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    }
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


# One per process, because Ray keeps the first token that it reads.
_TOKEN = secrets.token_hex(32)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these environment variables for the duration of the block."""
    previous = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in previous.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def publishing(run: str) -> AbstractContextManager[None]:
    """Return a context manager that publishes the gauges every few seconds, tagged with `run`.

    Totals are published as gauges too, because Ray's counters cannot start at zero.
    """
    from ray.util.metrics import Gauge

    published = {
        name: Gauge(f"propray_{name}", meaning, ("run", "stage")) for name, meaning in gauges.MEANINGS.items()
    }

    # Every value is set each time, because Ray drops a gauge that was not set since it was last collected.
    def publish() -> None:
        for (name, stage), value in gauges.read().items():
            published[name].set(value, {"run": run, "stage": stage})

    return progress.repeating(publish, _SECONDS_BETWEEN_READINGS)
