"""What `analyze` finds."""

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
            *("-" if test[n] is None else f"{test[n]:.3g}" for n in names),
        ]
        for test in result["tests"]
    ]
    header = ["factor", "among", "models", "Spearman's rho", "p", "Kruskal-Wallis p", "Bartlett p"]
    return "\n\n".join([*([table(header, rows)] if rows else []), wrapped(result["note"])])


def errors(result: Figures) -> str:
    keys = {"fully": "right", "missed": "wrong"}
    if TASK_INFO[result["task"]].finds_spans:
        keys = {"fully": "fully found", "partly": "partly", "missed": "not at all"}
    rows = [
        [label, f"{own['count']:,}", *(f"{own[key] / own['count']:.0%}" for key in keys)]
        for label, own in [*result["labels"].items(), ("all", result["overall"])]
    ]
    real = [f"{own['feature']!r} {own['where']}" for own in result["features"] if own["corrected_p"] < 0.05]
    found = f"Of {result['features_tried']:,} features, these go with errors: {', '.join(real) or 'none'}."
    labels = table(["gold label", "count", *keys.values()], rows)
    if own := result["predicted"]:
        labels += f"\nOf {own['count']:,} predictions, {own['missed'] / own['count']:.0%} match no gold."
    return f"{labels}\n\n{wrapped(found)}\n\nPage: {short_path(result['output'])}"


def ensembles(result: Figures) -> str:
    rows = [
        [
            own["name"],
            points(own["score"]),
            *("-" if own[key] is None else f"{own[key]:.2g}" for key in ("rho", "p")),
        ]
        for own in result["variants"]
    ]
    best = [[" + ".join(own["members"]), points(own["score"])] for own in result["ensembles"][:5]]
    return "\n\n".join(
        [
            table(["variant", "alone", "Spearman's rho", "p"], rows),
            table([f"the best of {len(result['ensembles']):,} ensembles", result["metric"]], best),
            f"Scores are on {result['split']}, where picking the best flatters it.",
            f"Page: {short_path(result['output'])}",
        ]
    )


def similarity(result: Figures) -> str:
    rows, different = [], []
    for own in result["comparisons"]:
        left, right = own["sets"]
        name = f"{left}, halves by {own['halves_by']}" if own["halves_by"] else f"{left} and {right}"
        rows.append([name, f"{own['divergence']:.3f}", f"{own['lowest_p']:.2g}", f"{own['highest_p']:.2g}"])
        for (one, other), words in zip([(left, right), (right, left)], own["words"] or (), strict=False):
            different.append(wrapped(f"More in {one} than in {other}: {', '.join(words) or 'nothing'}."))
    note = (
        f"Each row has {result['runs']} runs with {result['sample']:,} words of each side. The divergence is "
        "Jensen and Shannon's, from 0 to 1. Sampling alone raises it, so read it against that of the halves. "
        "p is Wilcoxon's."
    )
    parts = [table(["", "divergence", "lowest p", "highest p"], rows), "\n".join(different), wrapped(note)]
    return "\n\n".join(filter(None, parts))
