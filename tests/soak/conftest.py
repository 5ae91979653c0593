from tests.on_ray.conftest import cluster  # noqa: F401
