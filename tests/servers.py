"""Real servers on loopback, each ended with the block that started it."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, seconds=240, pause=0.25):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{condition} did not come true"
        time.sleep(pause)
    return found


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill(process):
    """The process and all below it, at once and with no chance to tidy up."""
    family = [psutil.Process(process.pid)] if process.poll() is None else []
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.suspend()
            family += member.children()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextmanager
def serving(command, port, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        wait_until(lambda: process.poll() is not None or listening(port))
        assert process.poll() is None
        yield
    finally:
        kill(process)


def mlflow_server(folder, port):
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    command += [
        f"--backend-store-uri=sqlite:///{folder}/server.db",
        f"--artifacts-destination={folder}/files",
    ]
    return serving(
        command, port, cwd=folder, env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    )
