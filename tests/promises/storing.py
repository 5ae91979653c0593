"""Stores one of everything that users keep, as today's propray writes it.

    python -m tests.promises.storing tests/promises/stored/2.zip

Run it when a format's version rises. An archive that was released is never written again.
`1_700684b.zip` is version 1 as that release wrote it, and the first archive with MLflow models.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import propray
from propray import api
from tests import toy

TEXT_FILES = (".json", ".yaml", ".md")


def fill(folder):
    encoder = toy.save_encoder("bert", folder / "encoder", width=8)
    projects = {name: folder / "inputs" / name for name in ("spans", "labels", "texts")}
    for project in projects.values():
        project.mkdir(parents=True)
    spans = toy.write_project(projects["spans"], encoder)
    labels = toy.write_task(projects["labels"], encoder, "span_classification")
    texts = toy.write_task(projects["texts"], encoder, "text_classification", ("es", "fr"))
    typed = {f"data.{role}": labels.with_name(f"{role}.jsonl") for role in ("train", "dev", "test")}
    vectors = toy.write_vectors(folder / "inputs/toy.vec")
    heads = {"markers": {}, "cls": {"model.head": "span_cls", "model.span_layers": 1}}
    rounds = [{"languages": "fr", "model": {"encoder": vectors, "gru_size": 4}}, {"weight": 0.3}]
    layered = {"head": "lstm_crf", "overlaps": "keep"}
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
    }
    common = {"store": "store", "train.lr": 3e-2}
    for name, (recipe, keys) in runs.items():
        propray.run(recipe, common | keys, output=f"runs/{name}")
    propray.sweep(spans, {"seed": [0, 1]}, common | {"method.iterations": 1}, output="sweep")

    rows = [{**row.to_dict(), "lang": "fr", "page": 7} for row in toy.documents(4, 9, typed=True)]
    source = toy.write_jsonl(folder / "rows.jsonl", rows)
    for model in models_in(folder / "runs"):
        output = Path("tagged", model.relative_to(folder / "runs"))
        propray.tag(source, output, model=model, backend="local", precision="fp32")
    for name in ("spans", "texts"):
        api.export_model([folder / "runs" / name], folder / "mlflow" / name, "mlflow")
    for name in ("encoder", "inputs", "store"):
        shutil.rmtree(name)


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
