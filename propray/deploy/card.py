"""Adds a section to a model's card that says how to call an export, and how far it departs from the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from propray import metrics
from propray.models.folder import CARD, read_description
from propray.recipe.tasks import TASK_INFO

_NO_GOLD = "It has no score of its own, because no held-out gold came with the model."
_NO_COLUMNS = "It has no score of its own, because a run keeps its gold without the columns of tags."
_ONNX_USAGE = """\
This folder runs on onnxruntime, without propray, torch or transformers. In it, run:

```sh
pip install -r requirements.txt
```

```python
from predict import Model

model = Model()
print(model.predict([{example}]))
```

Each text gets a dict with {outputs}. Texts may have any length.
`python predict.py` does the same for each line of stdin.\
"""
_SENTENCES = (
    "The model reads a sentence at a time, so it also needs sentencex, a small package that finds them. "
    "If each line of your texts is one sentence, Model(split_sentences=False) runs without it."
)
_INT8 = "The encoder's weights and their inputs are rounded to 8 bits, so some predictions change."
_WHY_SPANS_DIFFER = (
    "The weights are the same, but the pipeline decodes them differently. It takes the likeliest tag of each "
    "word by itself, where propray looks at the whole sequence. Its words are the tokenizer's, so with "
    "RoBERTa's family a span takes in any punctuation that touches it. In a long text it keeps the longer of "
    "two windows' spans, where propray joins the windows' scores first."
)
_WHY_LABELS_DIFFER = (
    "The pipeline cuts a long text off, where propray by default averages windows over all of it."
)


def write_onnx_card(
    model: Path,
    target: Path,
    figures: Mapping[str, Any],
    parts: Sequence[Mapping[str, Any]],
    int8: bool,
    splits_sentences: bool,
) -> list[str]:
    """Write the card of an ONNX export, whose networks have the settings in `parts`, and return notes."""
    columns = sorted({column for part in parts for column in part.get("tag_columns", ())})
    inputs = dict.fromkeys(columns, "TAG TAG")
    if any(len(part["weights"] or ()) > 1 or part["ranking"] for part in parts):
        inputs["lang"] = "en"
    example = {"text": "Your text.", **inputs} if inputs else "Your text."
    usage = _ONNX_USAGE.format(example=repr(example), outputs=_outputs(parts))
    notes = [_agreement(model, figures)]
    if int8:
        notes += [_scores(figures) if "score" in figures else _NO_COLUMNS if columns else _NO_GOLD]
    extras = [_SENTENCES] if splits_sentences else []
    findings = " ".join([_INT8, *notes] if int8 else ["It computes in fp32.", *notes])
    _write_card(model, target, [usage, *extras, findings], has_own_score=int8)
    return [*notes, *extras, f"Its {CARD} shows how to call it."]


def write_transformers_card(
    model: Path, target: Path, figures: Mapping[str, Any], usage: Sequence[str]
) -> list[str]:
    """Write the card of a transformers export, and return notes. `figures` is empty if there was no gold."""
    finds_spans = TASK_INFO[read_description(model)["task"]].finds_spans
    findings = [_agreement(model, figures), _scores(figures)] if figures else [_NO_GOLD]
    measured = ["These figures are from transformers' own pipeline, called as above."] if figures else []
    paragraphs = [
        " ".join(["This is a plain transformers model.", *usage]),
        " ".join([*findings, *measured]),
        (_WHY_SPANS_DIFFER if finds_spans else _WHY_LABELS_DIFFER)
        + " An export to ONNX has none of these differences.",
    ]
    _write_card(model, target, paragraphs, has_own_score=True)
    return [*usage, *findings]


def _write_card(model: Path, target: Path, paragraphs: Sequence[str], has_own_score: bool) -> None:
    """Write the model's card, or a new one, with these paragraphs as its first section."""
    text = (model / CARD).read_text("utf-8") if (model / CARD).is_file() else "# A model from propray\n"
    introduction, heading, rest = text.partition("\n## ")
    if rest and has_own_score:
        paragraphs = [
            *paragraphs,
            "The scores further down are those of the model in propray, and not of this export.",
        ]
    section = "\n\n".join(["\n## This export", *paragraphs])
    (target / CARD).write_text(f"{introduction}{section}\n{heading}{rest}", "utf-8")


def _outputs(parts: Sequence[Mapping[str, Any]]) -> str:
    phrases = {
        "spans": "its `spans`, each with `start`, `end`, `text`, `label` and `score`",
        "label": "its `label` and the `probs` of all labels",
        "labels": "its `labels` and the `probs` of all labels",
        "score": "its `score`",
    }
    kinds = {
        "label" if part["predicts"] == "labels" and not part["independent"] else part["predicts"]
        for part in parts
    }
    return ", and ".join(phrase for kind, phrase in phrases.items() if kind in kinds)


def _agreement(model: Path, figures: Mapping[str, Any]) -> str:
    task = TASK_INFO[read_description(model)["task"]]
    rows = f"{figures['rows']:,} {figures['split'] + ' rows' if 'split' in figures else 'sample texts'}"
    if task.scores_texts:
        return f"On {rows}, its scores differ from propray's by at most {figures['largest_error']:.2g}."
    decisions = "spans" if task.finds_spans else "labels"
    return f"It gives the same {decisions} as propray in fp32 on {figures['same_rows']:,} of {rows}."


def _scores(figures: Mapping[str, Any]) -> str:
    name = metrics.title(figures["metric"])
    if figures["metric"] in metrics.METRICS:
        name = f"{figures['metric']} {name}"
    own, models = (
        "undefined" if figures[key] is None else f"{figures[key]:.3f}" for key in ("score", "model_score")
    )
    is_sample = figures["rows"] < figures["split_rows"]
    sample = f" Those rows are a random sample of {figures['split_rows']:,}." if is_sample else ""
    return f"On them its {name} is {own}, and propray's is {models}.{sample}"
