import copy
import functools

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoConfig, AutoModel, DebertaV2Tokenizer

import propray
from propray.arrays import Ragged
from propray.nn import attention
from propray.nn.batch import Segments, pack
from propray.nn.encoders import load_tokenizer
from propray.nn.flat_encoders import compile_layers, encode_tokens, use_flat_batches
from propray.nn.precision import for_inference
from tests import toy

CPU, CUDA, LENGTHS = torch.device("cpu"), torch.device("cuda"), [23, 4, 1, 12]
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


@pytest.fixture
def graphs(monkeypatch):
    """Lists the graphs that `compile_layers` traces, which then run as they are."""
    traced = []

    def counting(graph, inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr("shutil.which", lambda name: name)
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, fullgraph=True, backend=counting))
    return traced


def batches_of_several_shapes():
    shapes = ([23, 4, 1, 12], [9, 9, 9], [70, 5, 5, 5, 6])
    return [pack({"input_ids": Ragged.from_lengths(np.arange(sum(rows)) % 40, rows)}) for rows in shapes]


def test_layers_for_tagging_compile_into_one_graph_for_all_shapes(graphs, monkeypatch):
    monkeypatch.setattr("propray.nn.precision.packable", lambda dtype: False)
    encoder = for_inference(encoder_of("roberta").eval(), "fp32", CPU, 0)
    with torch.inference_mode():
        wanted = [encode_tokens(encoder, batch) for batch in batches_of_several_shapes()]
        compile_layers(encoder.layers, CUDA, training=False)
        for batch, states in zip(batches_of_several_shapes(), wanted, strict=True):
            assert torch.allclose(encode_tokens(encoder, batch), states, atol=1e-5)
    assert len(graphs) == 1


def test_training_modernbert_takes_one_graph_for_each_kind_of_layer_and_none_for_dev(graphs, monkeypatch):
    # The meta device takes a GPU's path through attention. It has no autocast.
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: False)
    encoder, meta = encoder_of("modernbert"), torch.device("meta")
    use_flat_batches(encoder.to(meta), meta, torch.float32)
    compile_layers(encoder.layers, CUDA, training=True)
    for batch in batches_of_several_shapes():
        encode_tokens(encoder.train(), batch.to(meta))
        with torch.inference_mode():
            encode_tokens(encoder.eval(), batch.to(meta))
    assert len(graphs) == len(encoder.layers) == 2


def test_an_encoder_with_padded_batches_gets_no_cudnn_attention_on_a_gpu():
    with sdpa_kernel([SDPBackend.CUDNN_ATTENTION, SDPBackend.MATH]):
        use_flat_batches(encoder_of("deberta-v2"), CUDA, torch.bfloat16)
        assert not torch.backends.cuda.cudnn_sdp_enabled()
