"""Ensembles of made-up scorers, whose true worth is known."""

from types import SimpleNamespace

import numpy as np

from propray import Record
from propray.analysis import ensembles, subsets


def p_values(monkeypatch, rng, noise):
    """Each variant predicts the truth with its own noise."""
    truth = rng.normal(size=100)
    scores = {None: truth} | {str(n): truth + rng.normal(0, size, 100) for n, size in enumerate(noise)}
    records = {
        name: [Record(str(n), "", columns={"score": score}) for n, score in enumerate(values)]
        for name, values in scores.items()
    }
    names = list(scores)[1:]
    models = [
        (None, SimpleNamespace(entry={"name": one}, details={"settings": {"labels": []}})) for one in names
    ]
    study = SimpleNamespace(metric="spearman", split="test", check_scored=lambda: None)
    monkeypatch.setattr(subsets, "stored_predictions", lambda _, name, __: records[name])
    monkeypatch.setattr(ensembles, "read_study", lambda _: study)
    monkeypatch.setattr(ensembles, "_variant_models", lambda _: (names, {(0, 0): models}))
    monkeypatch.setattr(ensembles, "_box_plot", lambda *_: None)
    monkeypatch.setattr(ensembles, "write_page", lambda *_, **__: None)
    return [variant["p"] for variant in ensembles.analyze_ensembles(None, None)["variants"]]


def test_a_variant_that_harms_is_found_and_among_useless_ones_seldom_any(monkeypatch):
    rng = np.random.default_rng(0)
    assert p_values(monkeypatch, rng, [3, 0.5, 0.5, 0.5])[0] < 0.05
    assert sum(min(p_values(monkeypatch, rng, [1e6] * 5)) < 0.05 for _ in range(60)) <= 8
