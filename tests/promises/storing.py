"""Stores one of everything that users keep, as today's propray writes it.

    python -m tests.promises.storing tests/promises/stored/2.zip

Run it when a format's version rises. An archive that was released is never written again.
`1_700684b.zip` is version 1 as that release wrote it, and the first archive with MLflow models.
`1_c9ca9cc.zip` adds regression, the cosine head, teachers, paid answers, and every form of tagged output.
`2.zip` adds confidences, n-gram models, a cascade, a gate, an audit's sheet and a labelling session.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest import mock

import requests
import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

import propray
from propray import api
from propray.audit.sheet import read_sheet, write_sheet
from tests import sentence_encoders, servers, toy
from tests.chat_server import chat_server

TEXT_FILES = (".json", ".yaml", ".md")
LOCAL = {"backend": "local", "precision": "fp32"}
ASKED = ["the town met", "vile crooks voted", "a disaster on monday", "a new school"]
"""The texts that the language model was asked about. In version 1, the last one met an error."""


def fill(folder):
    encoder = toy.save_encoder("bert", folder / "encoder", width=8)
    projects = {name: folder / "inputs" / name for name in ("spans", "labels", "texts", "scores")}
    for project in projects.values():
        project.mkdir(parents=True)
    spans = toy.write_project(projects["spans"], encoder)
    labels = toy.write_task(projects["labels"], encoder, "span_classification")
    texts = toy.write_task(projects["texts"], encoder, "text_classification", ("es", "fr"))
    scores = toy.write_task(projects["scores"], encoder, "regression")
    typed = {f"data.{role}": labels.with_name(f"{role}.jsonl") for role in ("train", "dev", "test")}
    vectors = toy.write_vectors(folder / "inputs/toy.vec")
    pooled = sentence_encoders.save(encoder, folder / "inputs/pooled", {"pooling_mode": "cls"}, [4], width=8)
    heads = {"markers": {}, "cls": {"model.head": "span_cls", "model.span_layers": 1}}
    rounds = [{"languages": "fr", "model": {"encoder": vectors, "gru_size": 4}}, {"weight": 0.3}]
    layered = {"head": "lstm_crf", "overlaps": "keep"}
    to_ngrams = {"iterations": 1, "keep": "last", "overrides": {1: {"model": {"encoder": "ngrams"}}}}
    runs = {
        "spans": (spans, {"method.iterations": 1, "method.control": True}),
        "fragments": (spans, {**typed, "model": layered, "method.iterations": 0}),
        "labels": (
            labels,
            {
                "method": {"name": "ensemble", "variants": heads},
                "model": {"tagger": "runs/spans", "inputs": ["repetition", "length"]},
            },
        ),
        "texts": (
            texts,
            {
                "method": {"name": "co_training", "iterations": 2, "rounds": rounds, "keep": "last"},
                "method.nudge": 1.5,
                "method.multipliers": {"es": 1.06},
            },
        ),
        "cosine": (texts, {"model.head": "cosine", "train.steps": 8}),
        "pooled": (texts, {"model.head": "cosine", "model.encoder": pooled, "train.steps": 8}),
        "scores": (scores, {"train.steps": 20}),
        "ngrams": (texts, {"method": {**to_ngrams, "teacher": "runs/cosine"}}),
        "gate": (spans, {"method": {**to_ngrams, "teacher": "runs/spans"}}),
    }
    common = {"store": "store", "train.lr": 3e-2}
    for name, (recipe, keys) in runs.items():
        propray.run(recipe, common | keys, output=f"runs/{name}")
    propray.sweep(spans, {"seed": [0, 1]}, common | {"method.iterations": 1}, output="sweep")
    run_teachers(folder, encoder)

    rows = [{**row.to_dict(), "lang": "fr", "page": 7} for row in toy.documents(4, 9, typed=True)]
    source = toy.write_jsonl(folder / "rows.jsonl", rows)
    for model in models_in(folder / "runs"):
        output = Path("tagged", model.relative_to(folder / "runs"))
        propray.tag(source, output, model=model, **LOCAL)
    tag_in_every_form()
    label_some_rows(encoder)
    store_audit()
    # One is enough, since each holds a copy of the package.
    api.export_model([folder / "runs/texts"], folder / "mlflow/texts", "mlflow")
    for name in ("encoder", "inputs", "store"):
        shutil.rmtree(name)


def save_hub_classifier(encoder, folder, labels):
    torch.manual_seed(0)
    names = {"id2label": dict(enumerate(labels)), "label2id": {name: n for n, name in enumerate(labels)}}
    config = AutoConfig.from_pretrained(encoder, initializer_range=0.5, **names)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(encoder).save_pretrained(folder)
    return folder


def run_teachers(folder, encoder):
    """Each kind of first teacher as the result of a run, and a language model's answers in `asked/`."""
    inputs = folder / "inputs"
    (classes := inputs / "classes.txt").write_text("toxic\nnot toxic\n")
    (terms := inputs / "terms.csv").write_text("term,label,regex\nvile crooks,toxic,\ndis\\w+,toxic,true\n")
    comments = toy.write_jsonl(inputs / "comments.jsonl", toy.comments(12, 2))
    nli = save_hub_classifier(encoder, inputs / "nli", ["contradiction", "neutral", "entailment"])
    hub = save_hub_classifier(encoder, inputs / "hub", ["not toxic", "toxic"])
    common = {"backend": "local", "store": "store", "tracking.enabled": False, "tag.precision": "fp32"}
    common |= {"model": {"encoder": encoder, "max_tokens": 32}, "method.iterations": 0}
    scored = {"data.test": comments}
    student = {"data.pool": comments, "method.iterations": 1, "method.student_steps": 3}
    teachers = {
        "class_names": ("from_class_names", {"classes": classes}, scored),
        "nli": ("from_class_names", {"classes": classes, "nli": nli, "template": "a {}"}, scored),
        "terms": ("labels_from_terms", {"terms": terms, "unmatched": "not toxic"}, scored),
        "term_spans": ("from_terms", {"terms": terms}, {}),
        "overlay": ("from_terms", {"terms": terms}, student),
        "hub": ("classification", hub, {**scored, "data.train": inputs / "texts/train.jsonl"}),
    }
    for name, (recipe, teacher, keys) in teachers.items():
        propray.run(f"cpu/{recipe}", {**common, "method.teacher": teacher, **keys}, output=f"teachers/{name}")

    labels = ["toxic" if any(insult in text for insult in toy.INSULTS) else "not toxic" for text in ASKED]
    rows = [{"text": text, "label": label} for text, label in zip(ASKED, labels, strict=True)]
    Path("asked").mkdir()
    keys = {"store": "asked/store", "data.test": toy.write_jsonl(folder / "asked/test.jsonl", rows)}
    with chat_server() as server:
        teacher = {"classes": classes, "llm": {"url": server.url, "model": "stub-1", "concurrency": 1}}
        propray.run("cpu/from_llm", {**common, **keys, "method.teacher": teacher}, output="asked/run")
    shutil.move("asked/store/answers", "asked/answers")
    shutil.rmtree("asked/store")


def tag_in_every_form():
    """The rows of `comments.jsonl` in `forms/`, where `whole` is the plain folder to compare with."""
    rows = [{"id": row.id, "text": row.text, "page": n} for n, row in enumerate(toy.comments(12, 5))]
    source, model = toy.write_jsonl(Path("comments.jsonl"), rows), "runs/cosine"
    for teacher in models_in(Path("teachers")):
        propray.tag(source, f"tagged_by_teachers/{teacher.parent.name}", model=teacher, **LOCAL)
    forms = {
        "whole": {},
        "top": {"keep_top": 0.5, "by": "probs.toxic"},
        "kept": {"keep": "label==toxic"},
        "kept.parquet": {"keep": "label==toxic"},
        "kept.jsonl": {"keep": "label==toxic"},
        "columns": {"probs": "columns"},
        "columns.parquet": {"probs": "columns"},
        **{f"whole.{suffix}": {} for suffix in ("parquet", "jsonl", "jsonl.gz", "csv")},
    }
    for name, options in forms.items():
        propray.tag(source, f"forms/{name}", model=model, **LOCAL, **options)
    propray.tag("forms/top", "forms/refiltered", keep="label==toxic", **LOCAL)
    models = {"tone": model, "insult": "runs/spans", "rating": "runs/scores"}
    propray.tag(source, "forms/side_by_side", model=models, **LOCAL)


def store_audit():
    """A sheet of `forms/whole` in which every row is answered `toxic`."""
    propray.audit_draw("forms/whole", path := Path("audit.csv"), keep="probs.toxic>0.5")
    sheet = read_sheet(path)
    write_sheet(sheet.with_answers({row.key: "toxic" for row in sheet.rows}), path)


def label_some_rows(encoder):
    """A labelling session in `labelled/`, with a label, a skipped row, and a class that has no label."""
    Path("labelled").mkdir()
    corpus = toy.write_jsonl(Path("labelled/corpus.jsonl"), [{"text": text} for text in ASKED])

    def use(address):
        def post(path, **body):
            return requests.post(f"{address}api/{path}", json=body).json()

        for name in ("toxic", "unused"):
            post("add-class", name=name)
        row = servers.wait_until(lambda: post("row")["row"], pause=0.01)
        post("skip", key=post("label", key=row["key"], labels=["toxic"])["row"]["key"])
        post("stop")

    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(Path("store").resolve())):
        propray.label(corpus, "labelled/labels.jsonl", encoder=encoder, open_browser=False, on_start=use)


def models_in(runs):
    return sorted(path.parent for path in runs.glob("*/*/propray.json"))


def main():
    archive = Path(sys.argv[1]).resolve()
    if archive.exists():
        sys.exit(f"{archive} exists.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        fill(Path(scratch))
        for path in list(Path(scratch).rglob("*")):
            if path.suffix == ".html":
                path.unlink()
            elif path.suffix in TEXT_FILES:
                path.write_text(path.read_text().replace(scratch, "/project"))
        shutil.make_archive(archive.with_suffix(""), "zip", scratch)


if __name__ == "__main__":
    main()
