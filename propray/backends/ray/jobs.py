"""Submits and follows jobs through Ray's Jobs API.

A job receives propray's code, the files submitted with it, and the variables that say which buckets are
public or charge the requester. It receives no credentials, and no other variable of the user's.
"""

import asyncio
import logging
import shlex
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from propray.backends.ray.session import TOKEN_REMEDY, environment
from propray.errors import ConfigError, ProprayError
from propray.paths import s3
from propray.recipe.loading import without_password

_PACKAGE = Path(__file__).parents[2]
_STATES = {"SUCCEEDED": "finished"}
_SECONDS_TO_ANSWER = 5
# Ray's three seconds are too few to mark the run as stopped in the store and in MLflow.
_VARIABLES = {"RAY_JOB_STOP_WAIT_TIME_S": "30"}


class Jobs:
    """A client of the Jobs API at the address of a Ray dashboard."""

    def __init__(self, address: str) -> None:
        self.address = (address if "://" in address else f"http://{address}").rstrip("/")
        if not self.address.startswith(("http://", "https://")) or without_password(address) != address:
            raise ConfigError(
                f"{without_password(address)} is not the plain address of Ray's dashboard, "
                "such as http://127.0.0.1:8265."
            )
        from ray.job_submission import JobSubmissionClient

        class ClientWithTimeouts(JobSubmissionClient):
            def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
                seconds = _SECONDS_TO_ANSWER if endpoint == "/api/version" else 120
                return super()._do_request(method, endpoint, timeout=seconds, **options)

        for name in (
            "dashboard.modules.dashboard_sdk",
            "dashboard.modules.job.sdk",
            "_private.runtime_env.packaging",
        ):
            logging.getLogger(f"ray.{name}").setLevel(logging.WARNING)
        # Ray lets RAY_ADDRESS win over the address that it is given, but this variable over that.
        with self._translating_errors(), environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self._client = ClientWithTimeouts(self.address)

    def submit(self, name: str, arguments: Sequence[str], files: Mapping[str, str], output: str) -> str:
        """Start `propray ARGUMENTS` in a folder that holds `files` (name to text), and return the job id."""
        with tempfile.TemporaryDirectory(prefix="propray-") as folder, self._translating_errors():
            unneeded = shutil.ignore_patterns("__pycache__", "jobs", ".*")
            shutil.copytree(_PACKAGE, Path(folder, "propray"), ignore=unneeded)
            for file, text in files.items():
                Path(folder, file).write_text(text, encoding="utf-8")
            return self._client.submit_job(
                entrypoint=shlex.join(["exec", "python", "-m", "propray", *arguments]),
                submission_id=f"{name}-{uuid.uuid4().hex[:8]}",
                runtime_env={"working_dir": folder, "env_vars": _VARIABLES | s3.access_settings()},
                metadata={"propray.output": output},
            )

    def follow(self, job: str) -> None:
        """Copy the job's log to stderr until it ends."""

        async def copy() -> None:
            async for text in self._client.tail_job_logs(job):
                sys.stderr.write(text)
                sys.stderr.flush()

        try:
            asyncio.run(copy())
            while not self._client.get_job_status(job).is_terminal():
                time.sleep(1)
        # aiohttp, requests and Ray each have their own errors for a broken connection.
        except Exception as error:
            raise ProprayError(
                f"Lost touch with {self.address} ({error}). The job {job} goes on; see `propray status`."
            ) from None

    def state(self, job: str) -> dict[str, Any]:
        with self._translating_errors():
            return self._describe(self._client.get_job_info(job))

    def states(self) -> list[dict[str, Any]]:
        """Return the states of the jobs that run propray, however they were submitted, oldest first."""
        with self._translating_errors():
            jobs = [
                job for job in self._client.list_jobs() if job.submission_id and "propray" in job.entrypoint
            ]
        return sorted(map(self._describe, jobs), key=lambda job: job["started"])

    def _describe(self, job: Any) -> dict[str, Any]:
        return {
            "id": job.submission_id,
            "address": self.address,
            "status": _STATES.get(job.status.value, job.status.value.lower()),
            "started": (job.start_time or 0) / 1000,
            "output": (job.metadata or {}).get("propray.output"),
            "exit_code": job.driver_exit_code,
            "error": (job.message or "").strip().rpartition("\n")[2]
            if job.status.value == "FAILED"
            else None,
        }

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        from ray.exceptions import AuthenticationError
        from requests import RequestException

        try:
            yield
        except AuthenticationError:
            raise ConfigError(f"Ray at {self.address} needs another token. {TOKEN_REMEDY}") from None
        except (ConnectionError, RequestException):
            raise ConfigError(
                f"No Ray dashboard answers at {self.address}. Check --address and its port, usually 8265. "
                "`ray dashboard cluster.yaml` or `kubectl port-forward` opens a tunnel to it."
            ) from None
        except RuntimeError as error:
            raise ConfigError(f"{self.address} refused: {str(error)[:500]}\nCheck --address.") from None
