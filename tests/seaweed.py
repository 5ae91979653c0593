"""A real S3 server on loopback."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

PORTS = [
    "s3.port.grpc",
    *(f"{role}.port{kind}" for role in ("master", "volume", "filer") for kind in ("", ".grpc")),
]
SETTINGS = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.port.iceberg=0 -master.telemetry=false"
SMALL = "-master.volumeSizeLimitMB=64 -volume.max=100 -volume.preStopSeconds=0"


@contextmanager
def serving(folder, port):
    """Gives the name of an empty bucket."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS: run `make seaweedfs`")
    with ExitStack() as held:
        free = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in PORTS]
    command = ["weed", "server", f"-dir={folder}", f"-s3.port={port}", *SETTINGS.split(), *SMALL.split()]
    command += [f"-{name}={number}" for name, number in zip(PORTS, free, strict=True)]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as weed,
    ):
        try:
            yield _make_bucket(folder / "log")
        finally:
            weed.kill()


def _make_bucket(log):
    client = boto3.client("s3", config=Config(retries={"max_attempts": 0}))
    for _ in range(120):
        try:
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket="tests")
            client.put_object(Bucket="tests", Key="ready", Body=b"ready" * 1000)
            return "tests"
        except (BotoCoreError, ClientError):
            time.sleep(0.5)
    pytest.fail(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
