"""Untrained heads mark and label at random, so any slip in windows or decoding changes their predictions."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tokenizers
import torch
from transformers import AutoModelForSequenceClassification, pipeline

import propray
from propray import Record, Span, api, metrics
from propray.controller.stages.evaluate import write_records
from propray.deploy import onnx_files, predict
from propray.formats.files.teacher_files import Term
from propray.models import folder as model_folder
from propray.models.single import save_model
from propray.models.term_overlay import add_overlay
from propray.nn.encoders import load_encoder, load_tokenizer
from propray.nn.gru import save_gru
from propray.tasks import TASKS
from tests import toy

TEXTS = [
    *(record.text for record in toy.documents(4, 5)),
    "",
    " ",
    "\ufeff\x00",
    "\u0301",
    "x" * 2000,
    "a <mask> met </s> on [SEP] monday",
    '\ufeff😀 e\u0301 👩🏽‍🔬\r\nthe "vile crooks", (a) «road»!\n\nDr. Town met. 東京 voted? a...b',
    " ".join(np.random.default_rng(0).choice([*toy.PLAIN, "disaster,"], 3000)),
]
ROWS = [
    {"text": text, "lang": (None, "es", "PT-br")[n % 3], "pos": ("N V", ["V"], '["N"]', None)[n % 4]}
    for n, text in enumerate(TEXTS)
]
CLASSES = [Record(name, "a", label=name, columns={"pos": "N V"}) for name in "abc"]
TYPED = [Record("0", "a b", spans=[Span(0, 1, "A"), Span(2, 3, "B")])]
# Each has its encoder, gold, `model` keys, and the settings that a run would have tuned or added.
TAGGERS = {
    "crf": ("bert", TYPED, {"head": "crf"}, {"unit": "sentence"}, ("viterbi", 0.5, 3, "all")),
    "layers": (
        "roberta",
        TYPED,
        {"overlaps": "keep"},
        {"unit": "paragraph"},
        ("marginals", -0.5, 0, "quotes"),
    ),
    "lstm": ("xlm-roberta", [], {"head": "lstm_crf"}, {"unit": "row"}, ("argmax", 0.1, -1, "none")),
    "linear": ("bert", TYPED, {"head": "linear"}, {"unit": "paragraph"}, ("viterbi", 0.0, 0, "all")),
}
CLASSIFIERS = {
    "binary": ("bert", CLASSES[:2], {"positive": "a", "threshold": 0.3}, {}),
    "multi-label": (
        "roberta",
        [Record("0", "a", labels=list("abc")), Record("1", "a", labels=[])],
        {"head": "cosine", "threshold": 0.4},
        {},
    ),
    "tags": (
        "xlm-roberta",
        CLASSES,
        {"tag_columns": ["pos"], "long_text": "max"},
        {"tagger_labels": ["A"]},
    ),
    "gru": ("gru", CLASSES[:2], {"positive": "a", "long_text": "ends"}, {}),
}
# The other models are members of the last three.
NAMES = [
    "crf",
    "layers",
    "lstm",
    "multi-label",
    "tags",
    "regression",
    "imported",
    "chain",
    "taggers",
    "classifiers",
]
# It runs with only the standard library and the packages that are named on its command line.
ISOLATED = """
import json, runpy, sys
class Only:
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] not in {*sys.stdlib_module_names, *sys.argv[1:]}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Only)
folders, rows = json.load(sys.stdin)
print(json.dumps([runpy.run_path(f"{one}/predict.py")["Model"](threads=1).predict(rows) for one in folders]))
"""


def save_untrained(folder, encoder, task_name, gold, keys, settings):
    recipe = propray.Recipe.model_validate({"task": task_name, "model": {"max_tokens": 32, **keys}})
    settings = {**TASKS[task_name].settings_for(recipe, gold), **settings}
    task = TASKS[task_name](load_tokenizer(str(encoder)), settings)
    torch.manual_seed(0)
    network = task.network(load_encoder(str(encoder)), 0.0)
    for name, weights in network.named_parameters():
        if weights.ndim > 1 or not name.startswith("encoder."):
            weights.data.normal_(std=0.3)
    save_model(folder, task_name, task, network, {})


@pytest.fixture(scope="module")
def models(encoders, tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    save_gru(toy.PLAIN, np.eye(len(toy.PLAIN), dtype=np.float32), 4, root / "vectors")
    encoders = {**encoders, "gru": root / "vectors"}
    for name, (kind, gold, keys, settings, point) in TAGGERS.items():
        point = dict(zip(("decoder", "bias", "gap", "punctuation"), point, strict=True))
        save_untrained(
            root / name, encoders[kind], "tagging", gold, keys, {**settings, "operating_point": point}
        )
    terms = [
        (r"v\w+e crooks", "B", True),
        ("Vile  crooks", "A", False),
        ("town", "A", False),
        ("東京", "B", False),
    ]
    add_overlay(root / "layers", [Term(*term, line) for line, term in enumerate(terms)], False)
    for name, (kind, *rest) in CLASSIFIERS.items():
        save_untrained(root / name, encoders[kind], "text_classification", *rest)
    save_untrained(root / "regression", encoders["bert"], "regression", [], {}, {})
    shutil.copytree(encoders["bert"], root / "plain")
    AutoModelForSequenceClassification.from_pretrained(encoders["bert"]).save_pretrained(root / "plain")
    api.export_model([root / "linear", root / "tags"], root / "chain")
    ranked = {"trend": {"*": [-1, 1]}, "ranking": {"nudge": 0.5, "multipliers": {"pt": 1.2}}}
    for name, members, keys in (
        ("taggers", ("linear", "crf"), {}),
        ("classifiers", ("binary", "gru"), ranked),
    ):
        first = model_folder.read_description(root / members[0])
        description = {**first, "kind": "ensemble", "weights": {"*": [0.7, 0.3], "es": [0, 1]}, **keys}
        model_folder.assemble(root / name, description, {member: root / member for member in members})
    with api.models.opened_model_folder(root / "plain", False) as (imported, _):
        shutil.copytree(imported, root / "imported")
    return root


@pytest.fixture(scope="module")
def exports(models, tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    for name in NAMES:
        api.export_model(str(models / name), str(root / name), "onnx")
    return root


def run_isolated(folders, *packages):
    return subprocess.run(
        [sys.executable, "-I", "-c", ISOLATED, "numpy", "onnxruntime", "regex", "tokenizers", *packages],
        input=json.dumps([list(map(str, folders)), ROWS]),
        capture_output=True,
        text=True,
    )


@pytest.fixture(scope="module")
def answers(exports):
    by_sentence = ["crf", "taggers"]
    answers = {}
    for names, packages in (
        ([name for name in NAMES if name not in by_sentence], ["ahocorasick_rs", "re2"]),
        (by_sentence, ["sentencex"]),
    ):
        done = run_isolated([exports / name for name in names], *packages)
        assert not done.stderr
        answers |= zip(names, json.loads(done.stdout), strict=True)
    return answers


@pytest.mark.parametrize("name", NAMES)
def test_an_export_predicts_as_its_model_does_without_torch_or_propray(models, answers, name):
    records = [
        Record(str(n), row["text"], lang=row["lang"], columns={"pos": row["pos"]})
        for n, row in enumerate(ROWS)
    ]
    predicted = propray.load(models / name, precision="fp32").predict(records)
    for record, answer in zip(predicted, answers[name], strict=True):
        expected = record.to_dict()
        assert answer.keys() == expected.keys() - {"id", "doc_id", "offset", "text", "lang", "pos"}
        for span, found in zip(record.spans or (), answer.get("spans", ()), strict=True):
            assert found == {
                "start": span.start,
                "end": span.end,
                "text": record.text[span.start : span.end],
                "label": span.label,
                "score": pytest.approx(span.score, abs=1e-4),
            }
        assert (answer.get("label"), answer.get("labels", [])) == (record.label, list(record.labels or ()))
        for key in answer.keys() & {"probs", "ranking_score", "score"}:
            assert answer[key] == pytest.approx(expected[key], abs=1e-4)
    assert len({json.dumps(answer) for answer in answers[name]}) > 5


def test_a_sentence_tagger_asks_for_sentencex_unless_each_line_is_a_sentence(exports, answers, monkeypatch):
    assert "sentencex==" in (exports / "crf/requirements.txt").read_text()
    assert "sentencex" not in (exports / "layers/requirements.txt").read_text()
    monkeypatch.setitem(sys.modules, "sentencex", None)
    with pytest.raises(ImportError, match="split_sentences=False"):
        predict.Model(exports / "crf")
    assert predict.Model(exports / "crf", split_sentences=False).predict(TEXTS[:4]) == answers["crf"][:4]


def test_tokenizers_is_pinned_and_a_release_without_offsets_is_refused(exports, monkeypatch):
    assert f"tokenizers=={tokenizers.__version__}\n" in (exports / "layers/requirements.txt").read_text()
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    with pytest.raises(ImportError, match="pip install -r"):
        predict.Model(exports / "layers")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "list of texts"),
        (pd.DataFrame({"text": ["a"]}), "list of texts"),
        ([None], "Text 0 is None"),
        (["a", "half \ud83d"], "Text 1"),
        (["a"], "'pos'"),
    ],
)
def test_bad_input_is_refused(exports, texts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        predict.Model(exports / "tags").predict(texts)


def test_an_int8_export_has_its_own_score_and_runs_as_a_script(command, toy_result, toy_recipe, tmp_path):
    code, out, _ = command(
        "export", "model", toy_recipe.parent / "out", "small", "--to=onnx", "--int8", "--json"
    )
    figures, gold = json.loads(out)["comparison"], toy.documents(10, 3)
    assert code == 0 and figures["model_score"] == toy_result.test["score"]
    found = predict.Model(tmp_path / "small").predict(record.text for record in gold)
    records = [
        Record(record.id, record.text, spans=[Span(span["start"], span["end"]) for span in answer["spans"]])
        for record, answer in zip(gold, found, strict=True)
    ]
    assert figures["score"] == propray.evaluate(records, gold)["score"] > 0.9
    assert f"its overlap F1 is {figures['score']:.3f}" in (tmp_path / "small/README.md").read_text()
    assert b"MatMulNBits" in (tmp_path / "small/model.onnx").read_bytes()
    done = subprocess.run(
        [sys.executable, "small/predict.py"], input="the vile crooks met\n\n", capture_output=True, text=True
    )
    first, second = map(json.loads, done.stdout.splitlines())
    assert [span["text"] for span in first["spans"]] == ["vile crooks"] and second == {"spans": []}


@pytest.mark.parametrize(
    ("name", "metric"), [("linear", "typed-overlap"), ("binary", "accuracy"), ("regression", "mae")]
)
def test_a_transformers_card_gives_the_score_of_its_own_pipeline(models, tmp_path, name, metric):
    description = model_folder.read_description(shutil.copytree(models / name, tmp_path / "run/model"))
    description["settings"]["metric"] = metric
    (tmp_path / "run/model/propray.json").write_text(json.dumps(description))
    gold = [
        {
            "linear": Record(str(n), text, spans=[Span(0, text.index(" "), "A"), Span(20, 40, "B")]),
            "binary": Record(str(n), text, label="ab"[n % 2]),
            "regression": Record(str(n), text, columns={"score": n / 3}),
        }[name]
        for n, text in enumerate(record.text.strip() for record in toy.documents(8, 6))
    ]
    write_records(gold, tmp_path / "run/predictions/gold/dev.parquet")
    figures = api.export_model(tmp_path / "run", tmp_path / "plain")["comparison"]

    texts = [record.text for record in gold]
    if name == "linear":
        found = pipeline("ner", tmp_path / "plain")(texts, aggregation_strategy="first", stride=10)
        fields = [
            {"spans": [Span(one["start"], one["end"], one["entity_group"]) for one in row]} for row in found
        ]
    else:
        found = pipeline("text-classification", tmp_path / "plain")(texts, truncation=True)
        fields = [{"label": row["label"]} if name == "binary" else {"columns": row} for row in found]
    predicted = [Record(record.id, record.text, **own) for record, own in zip(gold, fields, strict=True)]
    own_score, model_score = (
        metrics.score(records, gold, metric)["score"]
        for records in (predicted, propray.load(models / name, precision="fp32").predict(gold))
    )
    assert (figures["score"], figures["model_score"]) == pytest.approx((own_score, model_score), abs=1e-4)
    card = (tmp_path / "plain/README.md").read_text()
    assert f"is {own_score:.3f}, and propray's is {model_score:.3f}" in card and "8 dev rows" in card


def test_without_gold_the_cards_say_that_there_is_no_score(models, tmp_path):
    for to in ("onnx", "transformers"):
        api.export_model(models / "binary", tmp_path / to, to, int8=to == "onnx")
        assert "no score of its own" in (tmp_path / to / "README.md").read_text()


def test_an_export_that_departs_from_its_model_is_not_written(models, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files, "punctuation_characters", lambda _: "")
    with pytest.raises(propray.ProprayError, match="does not predict as the model does"):
        api.export_model(models / "linear", tmp_path / "out", "onnx")
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_exported_is_refused_with_a_way_out(command, models, encoders, tmp_path, monkeypatch):
    def error(*arguments):
        code, _, message = command("export", "model", *arguments)
        assert code == 2 and not (tmp_path / "out").exists()
        return " ".join(message.split())

    save_untrained(tmp_path / "spans", encoders["bert"], "span_classification", TYPED, {}, {})
    assert "span classifier" in error(models / "crf", "out", "--then=spans", "--to=onnx")
    assert "Add --to onnx" in error(models / "linear", "out", "--int8")
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install 'propray[onnx]'" in error(models / "crf", "out", "--to=onnx")
