"""Formats what `check` found out about a teacher that is made from terms or is a language model."""

from propray.cli.display.text import Figures, table, wrapped


def described_teacher(figures: Figures | None) -> list[str]:
    """Return the paragraphs on the teacher, of which there are none for other kinds."""
    if figures and "coverage" in figures:
        return _terms(figures)
    return _language_model(figures) if figures and "prompt" in figures else []


def _terms(figures: Figures) -> list[str]:
    sampled = figures["sampled_units"]

    def share(units: int) -> str:
        return f"{units / sampled:.1%}" if sampled else "-"

    rows = [[label, f"{row['terms']:,}", share(row["units"])] for label, row in figures["coverage"].items()]
    parts = [table(["label", "terms", "units covered"], rows)]
    if sampled:
        parts.append(
            wrapped(
                f"Of {sampled:,} sampled units, {share(figures['unmatched_units'])} have no match, and "
                f"{share(figures['mixed_units'])} have matches of several labels."
            )
        )
    if rows := [[row["term"], row["label"], f"{row['matches']:,}"] for row in figures["commonest"]]:
        parts.append(table(["commonest terms", "label", "matches"], rows))
    if figures["conflicts"]:
        lines = [f"Terms with several labels: {figures['ambiguous_terms']:,}. A span gets the first."]
        for conflict in figures["conflicts"]:
            places = ", ".join(f"{label} (line {line})" for label, line in conflict["lines"].items())
            lines.append(f"  {conflict['term']}: {places}")
        parts.append("\n".join(lines))
    return parts


def _language_model(figures: Figures) -> list[str]:
    return [
        *(f"[{message['role']}]\n{message['content']}" for message in figures["prompt"]),
        "[user]\nEach text in turn.",
        wrapped(
            f"About {figures['requests']:,} requests with {figures['input_tokens']:,} input tokens go to "
            f"{figures['model']} at {figures['url']}, before retries. "
            f"The cap is {figures['max_requests']:,}, of which earlier runs have used {figures['sent']:,}. "
            "The times below leave these requests out."
        ),
    ]
