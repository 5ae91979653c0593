import copy

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModel, DebertaV2Tokenizer

import propray
from propray.arrays import Ragged
from propray.nn import attention
from propray.nn.batch import Segments, pack
from propray.nn.encoders import load_tokenizer
from propray.nn.flat_encoders import encode_tokens, use_flat_batches
from propray.nn.precision import for_inference
from tests import toy

CPU, LENGTHS = torch.device("cpu"), [23, 4, 1, 12]
SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
FAMILIES = {
    "bert": {},
    "roberta": {},
    "xlm-roberta": {},
    "camembert": {},
    "electra": {},
    "distilbert": {"hidden_dim": 64},
    "modernbert": {"local_attention": 6, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2},
    "deberta-v2": {"relative_attention": True, "position_buckets": 16, "pos_att_type": ["p2c", "c2p"]},
}


def encoder_of(family, vocabulary=40):
    torch.manual_seed(0)
    return AutoModel.from_config(
        AutoConfig.for_model(family, vocab_size=vocabulary, **SHAPE, **FAMILIES[family])
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_a_flat_batch_gives_each_row_what_it_gets_alone_and_linear_layers_see_no_padding(family):
    encoder = encoder_of(family).eval()
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    rows = torch.randint(5, 40, (sum(LENGTHS),)).split(LENGTHS)
    wanted = torch.cat([encoder(input_ids=row[None]).last_hidden_state[0] for row in rows])
    batch = pack({"input_ids": Ragged.from_lengths(torch.cat(rows).numpy(), LENGTHS)})
    with torch.no_grad():
        for_tagging = for_inference(copy.deepcopy(encoder), "fp32", CPU, 0)
        assert torch.allclose(encode_tokens(for_tagging, batch), wanted, atol=1e-4)

    use_flat_batches(encoder, CPU, torch.float32)
    sizes = []
    for module in encoder.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[:-1].numel()))
    assert torch.allclose(encode_tokens(encoder, batch), wanted, atol=1e-4)
    # DeBERTa has an attention of its own, which needs padded rows.
    assert max(sizes) == (len(LENGTHS) * max(LENGTHS) if family == "deberta-v2" else sum(LENGTHS))


@pytest.mark.parametrize("family", ["modernbert", "deberta-v2"])
def test_newer_encoders_learn_spans_at_the_right_offsets(family, run, encoders, tmp_path):
    tokenizer = load_tokenizer(str(encoders["roberta"]))
    if family == "deberta-v2":
        words = [*toy.PLAIN, *" ".join(toy.INSULTS).split()]
        pieces = ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", "▁", ".", *(f"▁{word}" for word in words)]
        tokenizer = DebertaV2Tokenizer(vocab=[(piece, -1.0) for piece in pieces], unk_id=3)
    encoder_of(family, len(tokenizer)).save_pretrained(tmp_path / "encoder")
    tokenizer.save_pretrained(tmp_path / "encoder")
    model = {"encoder": tmp_path / "encoder", "head": "linear", "max_tokens": 128}
    result = run(model=model, method__iterations=0, train__steps=100, train__eval_every=100)
    (record,) = propray.load(result.model).predict(
        ["  the town  met the vile crooks on monday.\n\nthe disaster"]
    )
    assert toy.marked(record) == ["vile crooks", "disaster"]


def test_attention_within_a_reach_equals_a_loop_over_tokens():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 9, 1, 4)
    found = attention.attend(query, key, value, Segments.of(np.array([0, 7, 9])), reach=2)
    for token in range(9):
        seen = [other for other in range(9) if abs(other - token) <= 2 and (other < 7) == (token < 7)]
        weights = (key[seen, 0] @ query[token, 0] / 2).softmax(0)
        assert torch.allclose(found[token, 0], weights @ value[seen, 0], atol=1e-5)


@pytest.mark.parametrize("for_tagging", [True, False])
def test_a_layer_compiles_into_one_graph_for_all_shapes(for_tagging, monkeypatch):
    monkeypatch.setattr("propray.nn.precision.packable", lambda dtype: False)
    encoder, graphs = encoder_of("roberta").eval(), []
    use_flat_batches(encoder, CPU, torch.float32)
    encoder = for_inference(encoder, "fp32", CPU, 0) if for_tagging else encoder
    shapes = ([23, 4, 1, 12], [9, 8, 3], [17, 5, 5, 5, 6])
    batches = [pack({"input_ids": Ragged.from_lengths(np.arange(sum(rows)) % 40, rows)}) for rows in shapes]
    wanted = [encode_tokens(encoder, batch) for batch in batches]

    def counting(graph, inputs):
        graphs.append(graph)
        return graph

    for layer in encoder.layers if for_tagging else encoder.encoder.layer:
        layer.compile(dynamic=True, fullgraph=True, backend=counting)
    for batch, states in zip(batches, wanted, strict=True):
        assert torch.allclose(encode_tokens(encoder, batch), states, atol=1e-5)
    assert len(graphs) <= 2
