"""Exports a model as a folder that runs on onnxruntime, and checks that folder against the model."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import cycle
from pathlib import Path
from typing import Any

import torch

from propray import progress
from propray.deploy import card, predict
from propray.deploy.comparison import Comparison, HeldOut, Predict, score_export, unlabelled
from propray.deploy.int8 import quantise
from propray.deploy.onnx_files import GRAPH, SETTINGS, TERMS, write_files
from propray.errors import ProprayError
from propray.records import Record, in_shards
from propray.store.files import read_json

_TOLERANCE = 1e-3
_GOLD_ROWS_CHECKED = 100
_TERMS_CHECKED = 10
_ODD_TEXTS = (
    "",
    " \n",
    "Yes",
    "The <mask> and [SEP] are plain text, as is </s>.",
    "\ufeffDr. Zoë’s cafe\u0301 👩🏽‍🔬 opened in 東京 🇯🇵!\r\n\r\nShe said: “It is (almost) done.” Is it?",
    "x" * 300,
    " ".join(f"On day {day} the council of Lima voted for a road," for day in range(60)),
)


def to_onnx(model: Path, target: Path, gold: HeldOut | None, int8: bool) -> tuple[list[str], dict[str, Any]]:
    """Export the model to `target`. Return notes for the user, and the figures that its card gives.

    The fp32 graph must predict as the model does. An int8 one is made from it, and is then scored.
    """
    fp32 = target.with_name("fp32") if int8 else target
    write_files(model, fp32)
    parts = [read_json(file) for file in sorted(fp32.rglob(SETTINGS))]
    terms = [term for file in fp32.rglob(TERMS) for term, *_ in read_json(file)["terms"][:_TERMS_CHECKED]]
    records = _texts_to_check(gold, parts, terms)
    figures = _check(Comparison.of(model, open_export(fp32), records))
    reads_columns = any(part.get("tag_columns") for part in parts)
    if int8:
        _write_in_int8(fp32, target)
        if gold and not reads_columns:
            figures = score_export(model, open_export(target), gold)
        else:
            figures = Comparison.of(model, open_export(target), records).agreement()

    shutil.copyfile(predict.__file__, target / "predict.py")
    splits_sentences = any(part["predicts"] == "spans" and part["unit"] == "sentence" for part in parts)
    _write_requirements(target, splits_sentences, bool(terms))
    notes = card.write_onnx_card(model, target, figures, parts, int8, splits_sentences)
    return notes, figures


def open_export(folder: Path) -> Predict:
    """Return a function that predicts with the export, on as many threads as the model itself gets."""
    export = predict.Model(folder, threads=torch.get_num_threads())
    return lambda record: export.predict([record.to_dict()])[0]


def _texts_to_check(gold: HeldOut | None, parts: Sequence[dict[str, Any]], terms: list[str]) -> list[Record]:
    """Return some gold, odd texts and terms. They take turns with the languages and tags in `parts`."""
    languages = sorted({language for part in parts for language in part["weights"] or ()} - {"*"})
    texts = zip([*_ODD_TEXTS, *terms], cycle([None, *languages]))
    records = [Record(f"odd-{number}", text, lang=lang) for number, (text, lang) in enumerate(texts)]
    if gold:
        records += next(in_shards(map(unlabelled, gold.records[:_GOLD_ROWS_CHECKED])))
    features = sorted({feature for part in parts for feature in part["features"]})
    tags = {
        column: [name.removeprefix(f"{column}=") for name in features if name.startswith(f"{column}=")]
        for part in parts
        for column in part.get("tag_columns", ())
    }
    return [
        replace(record, columns={column: names[number % 3 :: 3] for column, names in tags.items()})
        for number, record in enumerate(records)
    ]


def _check(comparison: Comparison) -> dict[str, Any]:
    """Refuse an export that departs from its model. One text may, since rounding can decide a near tie."""
    differing, figures = comparison.differing, comparison.agreement()
    if len(differing) > 1 or figures["largest_error"] > _TOLERANCE * comparison.scale:
        raise ProprayError(
            f"The ONNX graph does not predict as the model does: {len(differing)} of {figures['rows']} texts "
            f"get other spans or labels, and scores differ by up to {figures['largest_error']:.2g}. "
            "Nothing was written. Export this model with --to mlflow."
        )
    if differing:
        progress.warn(f"The export and the model decide differently on the text {differing[0]!r:.80}.")
    return figures


def _write_in_int8(fp32: Path, target: Path) -> None:
    for file in fp32.rglob("*"):
        copy = target / file.relative_to(fp32)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if file.name == GRAPH:
            quantise(file, copy)
        elif file.suffix in (".json", ".py"):
            shutil.copyfile(file, copy)


def _write_requirements(target: Path, splits_sentences: bool, matches_terms: bool) -> None:
    """Pin the packages that cut text, since another release may cut it elsewhere than in training."""
    pinned = ["regex", "tokenizers", *(["sentencex"] if splits_sentences else [])]
    pinned += ["ahocorasick-rs", "google-re2"] if matches_terms else []
    lines = ["numpy>=2,<3", f"onnxruntime>={version('onnxruntime')},<2"]
    lines += [f"{name}=={version(name)}" for name in pinned]
    (target / "requirements.txt").write_text("".join(f"{line}\n" for line in lines))
