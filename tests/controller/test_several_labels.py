"""Multi-label gold without a dev set."""

import math

import pytest
import torch

import propray
from propray import Record
from propray.nn.losses import Loss
from propray.recipe.loading import load_recipe
from propray.tasks import TASKS
from tests import toy


def gold(rows):
    """A tenth of the rows have the label `rare`, and four fifths `common`."""
    return [
        Record(one.id, one.text, labels=["rare"] * (n % 10 == 0) + ["common"] * (n % 5 > 0))
        for n, one in enumerate(toy.comments(rows, 1))
    ]


def margins(rows, **keys):
    recipe = load_recipe("cpu/classification", {key.replace("__", "."): value for key, value in keys.items()})
    return TASKS[recipe.task].settings_for(recipe, gold(rows)).get("margins")


def test_a_rare_label_gets_a_margin_that_fades_with_more_gold():
    (common, rare), (_, rare_in_much_gold) = margins(50), margins(5000)
    assert common == 0 and rare > 0.9 > 0.2 > rare_in_much_gold > 0


@pytest.mark.parametrize(
    "keys", [{"format": 1}, {"model__threshold": 0.5}, {"train__class_weights": "inverse"}]
)
def test_a_stored_recipe_or_a_rule_of_ones_own_gets_no_margins(keys):
    assert margins(50, **keys) is None


def test_the_loss_is_lowest_at_the_labels_log_odds_plus_its_margin():
    loss = Loss([1.0], [0.2], independent=True, margins=[0.7])
    logit = torch.tensor([[math.log(0.2 / 0.8) + 0.7]], requires_grad=True)
    loss(logit.expand(5, 1), torch.tensor([[1.0], [0], [0], [0], [0]])).sum().backward()
    assert logit.grad.item() == pytest.approx(0, abs=1e-6)
    assert loss.prior_logits.item() == pytest.approx(logit.item())


def test_the_student_learns_its_teachers_labels_from_unmasked_text(encoders, tmp_path, work):
    keys = {
        "backend": "local",
        "store": tmp_path / "store",
        "tracking.enabled": False,
        "data.train": toy.write_jsonl(tmp_path / "gold.jsonl", gold(30)),
        "data.pool": toy.write_jsonl(
            tmp_path / "pool.jsonl", [{"text": one.text} for one in toy.comments(30, 2)]
        ),
        "data.multi_label": True,
        "model": {"encoder": encoders["bert"], "max_tokens": 32},
        "train.steps": 4,
    }
    propray.run("cpu/classification", keys, output=tmp_path / "out")
    (relabelling,) = work["trainings"][1].transforms
    assert (relabelling.rounds, relabelling.neighbours, relabelling.temperature) == (1, 0, 0.5)
