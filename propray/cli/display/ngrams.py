"""Formats what a run says of its n-gram model."""

import textwrap

from propray.api.describe import ngram_findings
from propray.cli.display.text import Figures, table, wrapped

_CLASSES_SHOWN = 8


def ngram_lines(entry: Figures) -> list[str]:
    if not (findings := ngram_findings(entry)):
        return []
    lines = ["", wrapped(" ".join(findings.sentences))]
    if classes := findings.classes:
        rows = [
            [name, f"{own['rows']:,}", _percent(own["recall"]), _percent(own["precision"])]
            for name, own in classes[:_CLASSES_SHOWN]
        ]
        title = "class" if len(rows) == len(classes) else f"worst of {len(classes):,} classes"
        lines += ["", table([title, "rows", "student's recall", "precision"], rows)]
    for heading, texts in findings.examples.items():
        lines += ["", f"{heading}:", *(f"  {_printable(text)}" for text in texts)]
    return [*lines, *(["", wrapped(findings.warning)] if findings.warning else []), ""]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _printable(text: str) -> str:
    line = "".join(filter(str.isprintable, text))
    return textwrap.wrap(line, 96, max_lines=1, placeholder="...")[0] if line.strip() else ""
