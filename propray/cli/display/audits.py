"""Formats the results of the `audit` commands."""

import shlex

from propray.api.describe import audit_findings, how_to_open_mlflow
from propray.cli.display.text import Figures, table, wrapped
from propray.errors import counted, first_few
from propray.progress import short_path


def audit_drawn(result: Figures, output: str) -> str:
    sheet = short_path(result["sheet"])
    sentences = [f"Drew {counted(result['added'], 'row')} around the cut {result['keep']} into {sheet}."]
    if result["rows"] > result["added"]:
        sentences.append(f"It now has {result['rows']:,}.")
    if result["trained_on"]:
        sentences.append(f"Left out {counted(result['trained_on'], 'row')} that the model was trained on.")
    if result["unanswered"]:
        sentences.append(
            f"Fill in its column `{result['answer_column']}` for {counted(result['unanswered'], 'row')}. "
            f"{result['question']} The answers are {first_few(result['choices'])}."
        )
    return f"{wrapped(' '.join(sentences))}\nThen: {shlex.join(['propray', 'audit', 'score', output, sheet])}"


def audit_scored(result: Figures) -> str:
    share, interval = audit_findings.shown_share, audit_findings.shown_interval
    names = ("accuracy",) if result["accuracy"] else ("precision", "recall", "share")
    parts = [
        wrapped(
            f"The cut {result['keep']} keeps {result['kept']:,} of {result['rows']:,} rows "
            f"({share(result['coverage'])}). From {counted(result['answered'], 'answer')}:"
        ),
        table(
            ["", "estimate", "95% interval"],
            [[name, share(result[name]["estimate"]), interval(result[name])] for name in names],
        ),
        "\n".join(map(wrapped, audit_findings.caveats_of(result))),
        # A condition is there to be copied, so it is not wrapped.
        audit_findings.describe_cut(result),
        f"Page:   {short_path(result['page'])}"
        + (f"\nMLflow: {how_to_open_mlflow(result['mlflow'])}" if result["mlflow"] else ""),
    ]
    return "\n\n".join(filter(None, parts))
