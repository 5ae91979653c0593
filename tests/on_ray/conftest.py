import pytest

from propray.backends.ray.session import RaySession


@pytest.fixture(scope="package", autouse=True)
def cluster(tmp_path_factory):
    """One private cluster, started as a run would start it. The tests' runs then join it."""
    with RaySession(tmp_path_factory.mktemp("ray") / "ray.log") as session:
        session.connect()
        yield
