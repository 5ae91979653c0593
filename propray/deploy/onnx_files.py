"""Writes the files that `predict.py` reads: for each network its settings, tokenizer, graph and terms."""

import functools
import inspect
import re
import sys
from pathlib import Path
from typing import Any

from propray.deploy.graph import write_graph
from propray.models import folder as model_folder
from propray.models.single import load_task_and_network
from propray.models.teachers.terms import read_stored_terms
from propray.models.term_overlay import KEY as OVERLAY
from propray.nn.crf import Transitions
from propray.recipe.tasks import TASK_INFO
from propray.store.files import write_json
from propray.tasks.tagging.decoding import PUNCTUATION_TESTS
from propray.tasks.tokenizing import Tokens
from propray.text import matching, units

SETTINGS = "settings.json"
GRAPH = "model.onnx"
TERMS = "terms.json"
PATTERNS = {
    "word": units.WORD.pattern,
    "visible": f"(?s)[^{units.INVISIBLE}](?:.*[^{units.INVISIBLE}])?",
    "line": units.LINE.pattern,
    "blank_line": units.BLANK_LINE.pattern,
}
"""The patterns of a word, of a text without its blank edges, of a line and of a blank line."""
_KEPT = (
    "labels",
    "unit",
    "operating_point",
    "independent",
    "positive",
    "long_text",
    "tag_columns",
    "confidence",
)


def write_files(folder: Path, target: Path) -> None:
    """Write the model in `folder` to the new folder `target`, and each of its members to one inside that."""
    description = model_folder.read_description(folder)
    own, task = description["settings"], TASK_INFO[description["task"]]
    members = {
        f"members/{number}": Path(str(member))
        for number, member in enumerate(model_folder.members_of(folder).values(), 1)
    }
    settings = {
        "kind": description["kind"],
        "predicts": "spans" if task.finds_spans else "labels" if task.labels_texts else "score",
        "members": list(members),
        **{key: description.get(key) for key in ("weights", "trend", "ranking")},
        **{key: own[key] for key in _KEPT if key in own},
        "features": [*own.get("tags", ()), *own.get("tagger_labels", ())],
    }
    target.mkdir(parents=True)
    for name, member in members.items():
        write_files(member, target / name)
    transitions = None
    if not members:
        loaded_task, network = load_task_and_network(folder, trusted=False)
        settings["tokens"] = _write_tokenizer(loaded_task.tokenizer, own["max_tokens"], target)
        write_graph(network, settings, target / GRAPH)
        transitions = network.head.transitions() if task.finds_spans else None
        if OVERLAY in description:
            _write_terms(folder, own["labels"] or [None], description[OVERLAY]["case_sensitive"], target)
    if task.finds_spans:
        settings |= _decoding_settings(own, transitions)
    write_json(target / SETTINGS, settings)


def _write_tokenizer(tokenizer: Any, max_tokens: int, target: Path) -> dict[str, Any]:
    """Write the tokenizer, and return what a window needs besides."""
    tokens = Tokens(tokenizer, max_tokens)
    tokens.backend.save(str(target / "tokenizer.json"), pretty=False)
    return {
        "room": tokens.room,
        "prefix": tokens.prefix,
        "suffix": tokens.suffix,
        "unknown": tokens.unknown,
        "special": sorted(tokenizer.all_special_ids),
    }


def _write_terms(folder: Path, labels: list[Any], case_sensitive: bool | str, target: Path) -> None:
    """Write a tagger's term list, and propray's own matcher with the definitions that it imports."""
    terms = [
        (term.text, term.label if term.label in labels else labels[0], term.is_regex)
        for term in read_stored_terms(folder)
    ]
    write_json(target / TERMS, {"case_sensitive": case_sensitive, "terms": terms})
    definitions = (
        f"BLANK_LINE = regex.compile({units.BLANK_LINE.pattern!r})\n"
        f"WORD = regex.compile({units.WORD.pattern!r}, regex.V1)\n"
        f"Range = tuple[int, int]\n\n\n{inspect.getsource(units.words)}"
    )
    source = re.sub(
        r"from propray\.text\.units import .*\n", lambda _: definitions, inspect.getsource(matching)
    )
    (target / "matching.py").write_text(source, "utf-8")


def _decoding_settings(own: dict[str, Any], transitions: Transitions | None) -> dict[str, Any]:
    """Return how a tagger cuts text and decodes. Without a CRF, the transitions only bar illegal steps."""
    labels = len(own["labels"]) or 1
    layers, tags = (labels, 3) if own.get("overlaps") == "keep" else (1, 1 + 2 * labels)
    legal = (transitions or Transitions.flat(tags)).legal()
    return {
        "layers": layers,
        "has_crf": transitions is not None,
        "transitions": {name: scores.tolist() for name, scores in legal._asdict().items()},
        "punctuation": punctuation_characters(own["operating_point"]["punctuation"]),
        "patterns": PATTERNS,
    }


@functools.cache
def punctuation_characters(kind: str) -> str:
    """Return the characters that spans take in, for this value of the operating point's `punctuation`."""
    characters = map(chr, range(sys.maxunicode + 1))
    return "".join(filter(PUNCTUATION_TESTS[kind], characters)) if kind in PUNCTUATION_TESTS else ""
