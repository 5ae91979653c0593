import pytest

from propray.backends.local import LocalBackend


@pytest.fixture
def work(monkeypatch):
    """The trainings and shards that reach the backend."""
    seen = {"trainings": [], "shards": []}
    train, tag = LocalBackend.train, LocalBackend.tag
    monkeypatch.setattr(
        LocalBackend, "train", lambda self, job: seen["trainings"].append(job) or train(self, job)
    )
    monkeypatch.setattr(
        LocalBackend,
        "tag",
        lambda self, job, shards, n: seen["shards"].extend(shards) or tag(self, job, shards, n),
    )
    return seen
