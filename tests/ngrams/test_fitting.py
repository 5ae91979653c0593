from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from safetensors.numpy import load_file, save_file
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from propray.models.cascade import uncertainties
from propray.models.ngrams import Answers
from propray.nn.encoders import load_tokenizer
from propray.recipe.cascade import CascadeKeys
from propray.training.ngrams import held_out
from propray.training.ngrams.features import Counts, Features
from propray.training.ngrams.fitting import FOLDS, TrainingRows, fit
from propray.training.ngrams.gate import _in_sure_text
from propray.training.ngrams.linear import Problem, outputs
from propray.training.ngrams.word_vectors import WordVectors
from tests import toy

TEXTS = ["the cat sat", "The cat ran, the dog sat", "", "猫が座った", "猫が走った the dog", "one"]


@pytest.mark.parametrize("width", [1, 12])
def test_the_stored_table_gives_what_the_training_matrix_gives(width):
    counts = Counts.of(pa.array([*TEXTS, "new words and the cat " * 200]))
    features = Features(counts.take(np.arange(len(TEXTS))), width)
    matrix = features.matrix(counts)
    parameters = np.random.default_rng(0).normal(size=(matrix.shape[1] + 1, width)).astype(np.float32)
    table = features.table(parameters[:-1], parameters[-1])
    texts = pa.chunked_array([TEXTS[:2], [], [*TEXTS[2:], "new words and the cat " * 200]], pa.string())
    assert np.allclose(table(texts), outputs(matrix, parameters), atol=1e-3)


@pytest.mark.parametrize("link", ["softmax", "sigmoid", "identity"])
def test_the_fit_is_that_of_scikit_learn(link):
    rng = np.random.default_rng(0)
    matrix = sparse.random(300, 20, 0.3, "csr", np.float32, random_state=0)
    scores = matrix @ rng.normal(size=(20, 3)) + rng.normal(size=(300, 3))
    weights = rng.uniform(0.5, 2, 300).astype(np.float32)
    if link == "identity":
        targets, expected = scores, Ridge(0.5).fit(matrix, scores, weights).predict(matrix)
    else:
        classes = scores.argmax(1) if link == "softmax" else scores[:, 0] > 0
        targets = np.eye(3)[classes] if link == "softmax" else classes[:, None]
        expected = LogisticRegression(C=2, tol=1e-6).fit(matrix, classes, weights).decision_function(matrix)
    found = outputs(matrix, Problem(matrix, targets.astype(np.float32), weights, link).fit(0.5))
    found -= found.mean(1, keepdims=True) * (link == "softmax")
    assert np.abs(found - expected.reshape(found.shape)).mean() < 0.05


def test_held_out_rows_are_predicted_by_a_copy_that_never_saw_them():
    """Each text has a word of its own and a random label, which only a copy that saw it could know."""
    labels = np.random.default_rng(0).random((25, 1)) < 0.5
    counts, ones = Counts.of(pa.array([f"word{number}" for number in range(25)])), np.ones(25, np.float32)
    rows = TrainingRows(
        counts, labels.astype(np.float32), "sigmoid", ones, np.arange(25) % FOLDS, None, ones > 0
    )
    fitted = fit(rows, 0)
    assert ((fitted.table(pa.array([f"word{number}" for number in range(25)])) > 0) == labels).all()
    assert ((fitted.held_out > 0) == labels).mean() < 0.7


def test_the_threshold_is_the_highest_that_reaches_both_agreements():
    rng = np.random.default_rng(0)
    settings = {"labels": ["a", "b"], "independent": False, "positive": "b"}
    settings |= {"operating_point": {"threshold": 0.5}, "confidence": {"everything_else": None}}
    own = rng.beta(0.1, 2, 4000)
    taught = (rng.random(4000) < own).astype(float)
    answers = [Answers(np.c_[1 - table, table], None) for table in (own, taught)]
    decisions = held_out.Decisions.of(answers[0], settings, answers[1], settings, np.ones(4000, bool))
    uncertainty, differ = uncertainties(answers[0], settings), (own >= 0.5) != taught

    def picked(**keys):
        return held_out.pick_cascade(decisions, answers[0], settings, CascadeKeys(**keys))

    overall, rare = picked(agreement=0.99, rare_agreement=0.01), picked(agreement=0.5, rare_agreement=0.9)
    assert (
        differ[uncertainty < overall["threshold"]].sum()
        <= 40
        < differ[uncertainty <= overall["threshold"]].sum()
    )
    assert (
        differ[uncertainty < rare["threshold"]].sum()
        <= 0.1 * taught.sum()
        < differ[uncertainty <= rare["threshold"]].sum()
    )
    assert rare["rare_classes"] == ["b"] and rare["passed_on"] > overall["passed_on"]


@pytest.mark.parametrize(("off_task_score", "kept"), [(0.6, [200, 0]), (0.9, [200, 600])])
def test_a_gate_need_not_keep_the_text_in_which_its_teacher_only_guesses(off_task_score, kept):
    rng = np.random.default_rng(0)
    is_on_task, numbers = np.arange(1600) < 400, (np.arange(1600) % 2).astype(np.float32)
    texts = [
        " ".join(f"{on}{word}" for word in rng.integers(30, size=8)) + " mark" * int(n)
        for on, n in zip(is_on_task, numbers, strict=True)
    ]
    totals = numbers * (np.where(is_on_task, 0.95, off_task_score) + rng.normal(0, 0.02, 1600)).astype(
        np.float32
    )
    is_wanted = _in_sure_text(Counts.of(pa.array(texts)), totals, numbers, np.arange(1600) % FOLDS, 0)
    assert [is_wanted[:400].sum(), is_wanted[400:].sum()] == pytest.approx(kept, abs=3)


@pytest.mark.parametrize("kind", ["bert", "xlm-roberta"])
def test_a_word_that_no_text_has_is_judged_by_the_teachers_vector(kind, tmp_path):
    words = [f"word{letter}" for letter in "abcdefgh"]
    encoder = toy.save_encoder(kind, tmp_path / "encoder", more_words=words)
    tokenizer, weights = load_tokenizer(str(encoder)), load_file(encoder / "model.safetensors")
    for number, word in enumerate(words):
        (token,) = tokenizer.encode(word, add_special_tokens=False)
        weights["embeddings.word_embeddings.weight"][token, 0] = (-1) ** number
    save_file(weights, encoder / "model.safetensors")

    targets, ones = np.float32([[1], [0]] * 15), np.ones(30, np.float32)
    rows = TrainingRows(
        Counts.of(pa.array(words[:6] * 5)), targets, "sigmoid", ones, np.arange(30) % FOLDS, ones, ones > 0
    )
    plain = fit(rows, 0).table(pa.array(words))
    helped = fit(replace(rows, word_vectors=WordVectors.of_teacher(tmp_path)), 0).table(pa.array(words))
    assert plain[6, 0] == plain[7, 0] and (np.sign(helped[:, 0]) == [1, -1] * 4).all()
    assert np.allclose(helped[:6, 1], plain[:6, 1]) and WordVectors.of_teacher(encoder) is None
