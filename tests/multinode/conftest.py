import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests import toy
from tests.multinode.nodes import Nodes


@pytest.fixture(scope="package")
def cluster(bucket):
    if sys.platform != "linux":
        pytest.skip("needs several loopback addresses")
    # Short, because Ray's sockets go below it.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        nodes = Nodes(Path(folder))
        try:
            nodes.start_head()
            yield nodes
        finally:
            nodes.stop()


@pytest.fixture
def nodes(cluster):
    cluster.fill_up()
    return cluster


@pytest.fixture(scope="package")
def recipe(cluster, encoders):
    """The toy recipe with its data and encoder, which only the laptop has."""
    return toy.write_project(cluster.laptop, shutil.copytree(encoders["bert"], cluster.laptop / "encoder"))
