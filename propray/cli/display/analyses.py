"""Formats the results of the `analyze` commands."""

from propray.api.describe import TASK_INFO
from propray.cli.display.text import Figures, points, table, wrapped
from propray.progress import short_path


def significance(result: Figures) -> str:
    names = ("spearman_rho", "spearman_p", "kruskal_p", "bartlett_p")
    rows = [
        [
            f"{test['factor']} ({', '.join(test['values'])})",
            test["among"],
            str(test["models"]),
            *("-" if test[name] is None else f"{test[name]:.3g}" for name in names),
        ]
        for test in result["tests"]
    ]
    header = ["factor", "among", "models", "Spearman's rho", "p", "Kruskal-Wallis p", "Bartlett p"]
    return "\n\n".join([*([table(header, rows)] if rows else []), wrapped(result["note"])])


def errors(result: Figures) -> str:
    headings = {"fully": "right", "missed": "wrong"}
    if TASK_INFO[result["task"]].finds_spans:
        headings = {"fully": "fully found", "partly": "partly", "missed": "not at all"}
    rows = [
        [label, f"{counts['count']:,}", *(f"{counts[key] / counts['count']:.0%}" for key in headings)]
        for label, counts in [*result["labels"].items(), ("all", result["overall"])]
    ]
    significant = [
        f"{test['feature']!r} {test['where']}" for test in result["features"] if test["corrected_p"] < 0.05
    ]
    feature_names = ", ".join(significant) or "none"
    feature_note = f"Of {result['features_tried']:,} features, these go with errors: {feature_names}."
    label_table = table(["gold label", "count", *headings.values()], rows)
    if predicted := result["predicted"]:
        unmatched_share = predicted["missed"] / predicted["count"]
        label_table += f"\nOf {predicted['count']:,} predictions, {unmatched_share:.0%} match no gold."
    return f"{label_table}\n\n{wrapped(feature_note)}\n\nPage: {short_path(result['output'])}"


def ensembles(result: Figures) -> str:
    rows = [
        [
            variant["name"],
            points(variant["score"]),
            *("-" if variant[key] is None else f"{variant[key]:.2g}" for key in ("rho", "p")),
        ]
        for variant in result["variants"]
    ]
    best = [
        [" + ".join(ensemble["members"]), points(ensemble["score"])] for ensemble in result["ensembles"][:5]
    ]
    return "\n\n".join(
        [
            table(["variant", "alone", "Spearman's rho", "p"], rows),
            table([f"the best of {len(result['ensembles']):,} ensembles", result["metric"]], best),
            f"Scores are on {result['split']}, where picking the best flatters it.",
            f"Page: {short_path(result['output'])}",
        ]
    )


def similarity(result: Figures) -> str:
    rows, word_notes = [], []
    for comparison in result["comparisons"]:
        left, right = comparison["sets"]
        name = (
            f"{left}, halves by {comparison['halves_by']}"
            if comparison["halves_by"]
            else f"{left} and {right}"
        )
        rows.append(
            [
                name,
                f"{comparison['divergence']:.3f}",
                f"{comparison['lowest_p']:.2g}",
                f"{comparison['highest_p']:.2g}",
            ]
        )
        directions = [(left, right), (right, left)]
        for (first, second), words in zip(directions, comparison["words"] or (), strict=False):
            word_notes.append(wrapped(f"More in {first} than in {second}: {', '.join(words) or 'nothing'}."))
    note = (
        f"Each row has {result['runs']} runs with {result['sample']:,} words of each side. The divergence is "
        "Jensen and Shannon's, from 0 to 1. Sampling alone raises it, so read it against that of the halves. "
        "p is Wilcoxon's."
    )
    parts = [table(["", "divergence", "lowest p", "highest p"], rows), "\n".join(word_notes), wrapped(note)]
    return "\n\n".join(filter(None, parts))
