from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

import propray
from propray.models.embedder import Embedder
from propray.tasks.soft_label_format import SoftLabelFormat
from propray.training import label_graph
from propray.training.job import RelabellingConfig
from propray.training.loop import Trainer
from propray.training.transforms import relabelling
from propray.training.transforms.base import TrainingContext
from propray.training.transforms.relabelling import Relabeller
from tests import toy

STUDENT = {"iterations": 1, "warm_start": True, "relabel": 2, "temperature": 0.5, "student_steps": 12}
KINDS = {
    "crf": ("toy_recipe", {}),
    "layered": ("span_recipe", {"task": "tagging", "model.overlaps": "keep"}),
    "linear": ("text_recipe", {}),
    "cosine": ("text_recipe", {"model.head": "cosine"}),
    "multi-label": ("text_recipe", {"model.head": "cosine", "data.multi_label": True}),
}


@pytest.fixture
def seen(monkeypatch):
    """Each call of the relabeller: its step, the batch before and after, and what the network predicts."""
    calls, relabel = [], Relabeller.__call__

    def recording(self, batch, network, step):
        changed, task = relabel(self, batch, network, step), self._context.task
        assert network.training
        with torch.no_grad():
            calls.append((step, batch, changed, task.soft_labels(network.eval(), batch.batch)[0]))
        network.train()
        return changed

    monkeypatch.setattr(Relabeller, "__call__", recording)
    return calls


def squared_odds(probs, independent):
    return probs**2 / ((probs**2 + (1 - probs) ** 2) if independent else (probs**2).sum(-1, keepdim=True))


@pytest.mark.parametrize("kind", KINDS)
def test_the_teacher_labels_the_first_round_and_the_student_the_others(
    kind, request, seen, monkeypatch, tmp_path
):
    monkeypatch.setattr(relabelling, "_MIN_OF_TEACHERS_SHARE", 0)
    recipe, keys = KINDS[kind]
    keys = {**keys, "method": STUDENT, "train": {"steps": 8, "masking": 0.3}, "store": tmp_path / "store"}
    if kind == "multi-label":
        # With the default threshold its labels have margins, and it keeps its teacher's silver.
        keys["model.threshold"] = 0.5
    result = propray.run(request.getfixturevalue(recipe), keys, output=tmp_path / "out")
    assert [one["step"] for one in result.iterations[1]["training"]["rounds"]] == [0, 4, 8]
    assert len(seen) == 12
    for step, before, after, predicted in seen:
        name = "targets" if "targets" in before.batch.tensors else "probs"
        stored, learned = (
            drawn.batch.tensors[name].view(-1, *predicted.shape[1:]) for drawn in (before, after)
        )
        is_silver = torch.tensor([draw.source == 1 for draw in before.draws])
        if name == "probs":
            # A tagger's gold has tags instead.
            predicted = predicted[is_silver[before.batch.positions.row]]
        else:
            assert learned[~is_silver].equal(stored[~is_silver])
            stored, learned, predicted = (table[is_silver] for table in (stored, learned, predicted))
        is_teachers = torch.allclose(learned, squared_odds(stored, kind == "multi-label"), atol=1e-5)
        assert is_teachers == (step < 4)
        if step in (4, 8):
            assert torch.allclose(learned, squared_odds(predicted, kind == "multi-label"), atol=1e-4)


@pytest.mark.parametrize(("has_gold", "share"), [(True, 0.125), (False, 0.25)])
def test_a_class_that_the_gold_has_far_too_much_of_does_not_grow(has_gold, share):
    config = RelabellingConfig("silver", 2, 1, 0, [0.5, 0.5], balance_needs_support=True)
    labels = SoftLabelFormat("targets", ["common", "rare"], 1, has_none=False)
    task = SimpleNamespace(soft_label_format=labels)
    relabeller = Relabeller(config, TrainingContext(task, ["gold", "silver"], None, 2, 1, None, None))
    relabeller._shares.teacher = [90, 10, 100]
    drifted = torch.tensor([[[0.75, 0.25]]]).repeat(100, 1, 1)
    adjusted = relabeller._adjusted(drifted, drifted[: 10 * has_gold], None)
    assert float(adjusted[:, 0, 1].mean()) == pytest.approx(share, rel=0.03)


def test_a_student_that_starts_afresh_keeps_its_teachers_labels(text_recipe, tmp_path):
    keys = {"method": {**STUDENT, "warm_start": False}, "train.steps": 2}
    result = propray.run(text_recipe, keys, output=tmp_path / "out")
    assert len(result.iterations[1]["training"]["rounds"]) == 1


@pytest.mark.parametrize(("recipe", "neighbours"), [("toy_recipe", 0), ("text_recipe", 3)])
@pytest.mark.parametrize("stop", [4, 7])
def test_a_training_resumes_exactly_at_or_inside_a_round(
    recipe, neighbours, stop, request, monkeypatch, tmp_path
):
    def run(store):
        keys = {"method": {**STUDENT, "neighbours": neighbours}, "store": tmp_path / store}
        keys["train"] = {"steps": 8, "masking": 0.1, "checkpoint_every": 2}
        keys["data"] = {"dev": None, "dev_share": 0}
        return propray.run(
            request.getfixturevalue(recipe), keys, output=tmp_path / f"{store}-out"
        ).iterations[1]

    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer,
            "step",
            lambda self: 1 / 0 if self.job.warm_start and self.state.step == stop else step(self),
        )
        run("stopped")
    resumed, clean = run("stopped"), run("clean")
    assert toy.same_weights(resumed["model"], clean["model"])
    assert resumed["training"]["rounds"] == clean["training"]["rounds"]


def test_only_a_block_of_the_silver_is_held_at_once(text_recipe, monkeypatch, tmp_path, work):
    sizes, label_block = [], Relabeller._label_block

    def recording(self, block, network):
        sizes.append(len(targets := label_block(self, block, network)))
        return targets

    monkeypatch.setattr(relabelling, "MAX_EXAMPLES_PER_BLOCK", 32)
    monkeypatch.setattr(Relabeller, "_label_block", recording)
    keys = {"method": STUDENT, "train.steps": 2, "store": tmp_path / "store"}
    student = propray.run(text_recipe, keys, output=tmp_path / "out").iterations[1]
    assert len(sizes) == 6 and max(sizes) <= 32 and len(student["training"]["rounds"]) == 3
    assert student["training"]["drawn"]["silver"] == 2 * student["training"]["drawn"]["gold"]
    assert len(work["trainings"]) == 2


@pytest.mark.parametrize(("balance", "toxic"), [("uniform", 0.5), ({"toxic": 1, "not toxic": 3}, 0.25)])
def test_balancing_gives_the_silver_the_shares_asked_for(text_recipe, seen, tmp_path, balance, toxic):
    keys = {"method": {**STUDENT, "balance": balance}, "train.steps": 8}
    propray.run(text_recipe, keys, output=tmp_path / "out")
    learned = [
        row
        for _, _, batch, _ in seen
        for row, draw in zip(batch.batch.table("targets"), batch.draws, strict=True)
        if draw.source
    ]
    assert float(torch.stack(learned)[:, 1].mean()) == pytest.approx(toxic, abs=0.04)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method.balance": {"toxik": 1}}, "no label toxik. Did you mean toxic"),
        ({"method.balance": {"toxic": 1}}, "no share for not toxic"),
        ({"method.balance": "gold", "data.multi_label": True}, "multi-label"),
    ],
)
def test_shares_that_do_not_fit_the_labels_are_refused(text_recipe, tmp_path, keys, message):
    with pytest.raises(propray.ConfigError, match=message):
        propray.run(text_recipe, keys, output=tmp_path / "out")


def test_without_dev_a_student_whose_classes_vanish_is_not_kept(text_recipe, tmp_path, capsys):
    pool = toy.write_jsonl(
        tmp_path / "pool.jsonl", [replace(one, label=None) for one in toy.comments(200, 9)]
    )
    keys = {
        "data": {"dev": None, "dev_share": 0, "pool": pool},
        "method": {**STUDENT, "balance": {"toxic": 1, "not toxic": 999}},
    }
    result = propray.run(text_recipe, keys, output=tmp_path / "out")
    assert result.iterations[1]["training"]["vanished"] == ["toxic"] and result.best_iteration == 0
    assert "toxic vanished from its silver" in capsys.readouterr().err
    assert "toxic <b>(vanished)</b>" in (tmp_path / "out/report.html").read_text()


def test_a_class_keeps_most_of_the_teachers_share_when_the_student_turns_against_it(
    text_recipe, monkeypatch, tmp_path
):
    predict = Relabeller._predict

    def biased(self, examples, network):
        flat, embeddings = predict(self, examples, network)
        odds = flat.view(-1, 2).clamp(0.2, 0.8) * torch.tensor([20, 1])
        return (odds / odds.sum(1, keepdim=True)).flatten(), embeddings

    monkeypatch.setattr(Relabeller, "_predict", biased)
    keys = {"method": STUDENT, "store": tmp_path / "store"}
    rounds = propray.run(text_recipe, keys, output=tmp_path / "out").iterations[1]["training"]["rounds"]
    assert rounds[-1]["shares"]["toxic"] > 0.6 * rounds[0]["shares"]["toxic"] > 0


def test_a_graph_encoder_links_rows_beyond_a_block_embeds_them_once_and_resumes_exactly(
    text_recipe, encoders, monkeypatch, tmp_path
):
    embedded, graphs, embed, nearest = [], [], Embedder.embed, label_graph.nearest_neighbours
    monkeypatch.setattr(Embedder, "embed", lambda *own: embedded.extend(own[1].to_pylist()) or embed(*own))
    monkeypatch.setattr(
        label_graph, "nearest_neighbours", lambda *own: graphs.append(own[0]) or nearest(*own)
    )
    method = {**STUDENT, "neighbours": 3, "graph_encoder": encoders["roberta"], "select": "all"}
    keys = {"method": method, "data": {"dev": None, "dev_share": 0, "test": None, "test_share": 0}}
    keys["train"] = {"steps": 8, "batch_size": 2, "checkpoint_every": 2}

    def run(store):
        result = propray.run(
            text_recipe, {**keys, "store": tmp_path / store}, output=tmp_path / f"{store}-out"
        )
        return result.iterations[1]

    clean = run("clean")
    rows = sum(clean["training"]["examples"].values())
    assert [tuple(graph.shape) for graph in graphs] == [(rows, 64)] * 3
    # The frozen baseline embeds the gold too.
    assert len(embedded) == rows + clean["training"]["examples"]["gold"]
    assert not any("[CLS]" in text for text in embedded)

    step = Trainer.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer,
            "step",
            lambda self: 1 / 0 if self.job.warm_start and self.state.step == 7 else step(self),
        )
        run("stopped")
    assert toy.same_weights(run("stopped")["model"], clean["model"])
