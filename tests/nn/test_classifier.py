import gzip
import math

import numpy as np
import pytest
import torch

from propray import DataError
from propray.formats.files.vectors import read_vectors
from propray.nn.batch import Segments
from propray.nn.classifier import SpanCls
from propray.nn.gru import GruConfig, GruEncoder
from propray.nn.losses import Loss
from propray.tasks.classification.base import class_weights

COUNTS = {"a": 60, "b": 30, "c": 10}


def test_the_weighted_binary_loss_is_the_papers_formula():
    torch.manual_seed(0)
    scores, targets = torch.randn(5, 3), (torch.rand(5, 3) < 0.4).float()
    total = 0
    for row, wanted in zip(scores.sigmoid().tolist(), targets.tolist(), strict=True):
        for x, y, count in zip(row, wanted, COUNTS.values(), strict=True):
            total += 60 / count * y * math.log(x) + (1 - y) * math.log(1 - x)
    loss = Loss(class_weights("inverse", COUNTS, 0), [0.6, 0.3, 0.1], independent=True)
    assert float(loss(scores, targets).mean()) == pytest.approx(-total / (5 * 3), rel=1e-5)


def test_over_the_gold_the_weighted_softmax_loss_is_torchs():
    torch.manual_seed(0)
    scores, classes = torch.randn(8, 2), torch.tensor([0] * 6 + [1] * 2)
    ours = Loss([1.0, 4.0], [0.75, 0.25], independent=False)(scores, torch.eye(2)[classes]).mean()
    assert torch.allclose(ours, torch.nn.CrossEntropyLoss(torch.tensor([1.0, 4.0]))(scores, classes))


def test_effective_numbers_lie_between_no_weights_and_inverse_frequency():
    assert class_weights("effective", COUNTS, 0) == [1, 1, 1]
    assert class_weights("effective", COUNTS, 1 - 1e-9) == pytest.approx([1, 2, 6], rel=1e-4)
    assert class_weights("effective", {"a": 2, "b": 1}, 0.5) == [1, 1.5]


def test_span_cls_reads_every_token_of_its_span_and_no_other():
    torch.manual_seed(0)
    tokens = torch.randn(4, 8, requires_grad=True)
    pooled = SpanCls(8, 3, 0.0)(tokens, Segments.of(np.array([0, 3, 4])))
    gradients = (torch.autograd.grad(row @ torch.randn(8), tokens, retain_graph=True)[0] for row in pooled)
    assert [gradient.any(1).nonzero().flatten().tolist() for gradient in gradients] == [[0, 1, 2], [3]]


def test_the_gru_gives_a_text_the_same_state_whatever_its_padding():
    encoder = GruEncoder(GruConfig(9, 4, 6)).eval()
    alone = encoder(torch.tensor([[2, 5, 6]]), torch.ones(1, 3, dtype=torch.long)).last_hidden_state
    ids = torch.tensor([[2, 5, 6, 0, 0], [2, 3, 4, 7, 8]])
    assert torch.allclose(encoder(ids, (ids > 0).long()).last_hidden_state[:1], alone, atol=1e-6)


def test_of_word_vectors_only_the_commonest_and_the_wanted_are_kept(tmp_path):
    lines = ["5 2", *(f"{word} {n} -{n}.5 " for n, word in enumerate(["the", "a", "road", "été", "vile"]))]
    content = gzip.compress("\n".join(lines).encode())
    (path := tmp_path / "cc.vec.gz").write_bytes(content)
    words, vectors = read_vectors(path, 1, {"été", "absent"})
    assert words == ["the", "été"] and np.array_equal(vectors, [[0, -0.5], [3, -3.5]])
    path.write_bytes(content[:-12])
    with pytest.raises(DataError, match="cut off"):
        read_vectors(path, 9, ())
    path.write_bytes(gzip.compress(b"2 3\nthe 1 2\n"))
    with pytest.raises(DataError, match="line 2"):
        read_vectors(path, 9, ())
