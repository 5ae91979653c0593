"""Formats the results of the `analyze` commands and of `export review`."""

from propray.api.describe import TASK_INFO
from propray.cli.display.inputs import written
from propray.cli.display.text import Figures, points, table, wrapped
from propray.progress import short_path

_SUSPECTS_SHOWN = 10
_SPAN_CHARACTERS_SHOWN = 24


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


def wrong_labels(result: Figures) -> str:
    suspects = result["suspects"]
    rows = [
        [
            short_path(suspect["place"]),
            suspect["kind"],
            _label_and_words(suspect["gold"], None if suspect["kind"] == "missed span" else suspect["words"]),
            _label_and_words(
                suspect["suggested"],
                suspect["words" if suspect["kind"] == "missed span" else "suggested_words"],
            ),
            f"{suspect['suspicion']:.3f}",
        ]
        for suspect in suspects[:_SUSPECTS_SHOWN]
    ]
    summary = (
        f"In {result['rows']:,} gold rows, the models of {result['folds']} folds prefer another answer in "
        f"{len(suspects):,} places. Check them from the top: further down, the models are mostly at fault."
        if suspects
        else f"The models of {result['folds']} folds agree with all {result['rows']:,} gold rows."
    )
    tables = [table(["place", "kind", "gold", "suggested", "suspicion"], rows)] if rows else []
    files = f"Page: {short_path(result['output'])}\nTable: {short_path(result['table'])}"
    return "\n\n".join([*tables, wrapped(summary), files])


def _label_and_words(label: str | float | None, words: str | None) -> str:
    if words and len(words) > _SPAN_CHARACTERS_SHOWN:
        words = f"{words[: _SPAN_CHARACTERS_SHOWN // 2]}…{words[-_SPAN_CHARACTERS_SHOWN // 2 :]}"
    return " ".join(filter(None, ["" if label is None else str(label), words and repr(words)])) or "-"


def review(result: Figures) -> str:
    notes = []
    if not result["used_predictions"]:
        notes.append("The input has no probabilities, so the rows were chosen to be typical and varied.")
    if result["already_gold"]:
        notes.append(f"{result['already_gold']:,} rows were left out because they are labelled already.")
    if column := result["answer_column"]:
        notes.append(f"Fill in the column `{column}`. A row in which it stays empty does not become gold.")
    if result["format"] == "label-studio" and not result["interface"]:
        notes.append("No labels are known yet, so set up the project's labelling interface yourself.")
    if result["format"] == "doccano":
        notes.append(
            "Only the tasks that you edit become gold. To count those that you merely approve, export only "
            "approved documents and read them with `unedited: gold`."
        )
    return "\n".join([written(result), *notes])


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
