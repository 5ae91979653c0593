"""Compares a model's decisions in int8 with those in fp32 on a sample, before a corpus is tagged."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from propray import metrics, progress
from propray.annotate.filtering.condition import Comparison, Condition
from propray.annotate.filtering.view import View
from propray.annotate.request import TagRequest
from propray.audit.question import Question, usual_cut
from propray.errors import ConfigError, counted
from propray.formats import sampling
from propray.formats.files import discovery
from propray.inference.model import Model
from propray.models.chain import input_columns_of
from propray.models.loading import needs_torch
from propray.records import Record, Span
from propray.text.units import cut

_MAX_CHANGED = 0.1
"""int8 is refused if it changes a larger share of some kind of decision."""
_MIN_CHANGES = 3
"""Fewer changed rows than this say too little about their share."""
_ROWS_AT_ONCE = 300
_WANTED_HITS = 50
_MAX_ROWS = 6000


class Difference(NamedTuple):
    share: float
    changed_rows: int
    sentence: str


def check_int8(request: TagRequest) -> None:
    """Raise `ConfigError` if int8 changes many of the model's decisions on a sample of the input.

    Both formats tag some random rows. If those hold few that the cut keeps, int8 searches further rows, and
    fp32 tags the ones that score highest.
    """
    if request.llm or not needs_torch(request.model) or not (records := _sample(request)):
        return
    progress.note("Comparing int8 with fp32 on a sample.")
    quick, exact = (_predictor(request, one) for one in ("int8", "fp32"))
    columns = list(request.view.predictions)
    found = quick(records[:_ROWS_AT_ONCE])
    expected = exact(records[:_ROWS_AT_ONCE])
    differences = [one for column in columns for one in _differences(column, found, expected, request.view)]
    if question := _cut_to_watch(request.view, expected):
        passes = Condition(question.alternatives).passes
        while passes(found).sum() < _WANTED_HITS and len(found) < len(records):
            more = quick(records[len(found) : len(found) + _ROWS_AT_ONCE])
            found = pa.concat_tables([found, more])
        later = found.slice(len(expected))
        nearest = np.argsort(-question.scores(later))[: 2 * passes(later).sum() + _WANTED_HITS] + len(
            expected
        )
        is_kept, was_kept = passes(found)[[*range(len(expected)), *nearest]], passes(expected)
        if len(nearest):
            was_kept = np.append(was_kept, passes(exact([records[row] for row in nearest])))
        differences.insert(0, _difference_in_hits(question.condition, is_kept, was_kept))
    findings = f"On {counted(len(found), 'sampled row')}, int8"
    for one in differences:
        if one.share > _MAX_CHANGED and one.changed_rows >= _MIN_CHANGES:
            raise ConfigError(
                f"{findings} {one.sentence}, which is too far from fp32. Leave out --precision int8. For "
                "more speed, distil the model into a smaller one."
            )
    if differences:
        progress.note(f"{findings} {', and '.join(one.sentence for one in differences)}.")


def _predictor(request: TagRequest, precision: str) -> Callable[[Sequence[Record]], pa.Table]:
    model, columns = (
        Model(request.model, precision, "cpu", trusted=request.trusted),
        list(request.view.predictions),
    )
    return lambda records: pa.concat_tables(
        table.select(columns) for _, table in model._predict_in_shards(records)
    )


def _sample(request: TagRequest) -> list[Record]:
    """Return some of the input's rows or units in random order, or none if the model reads their spans."""
    if (input_columns := input_columns_of(request.model)).reads_spans:
        progress.warn("int8 is not compared with fp32 for a model that labels given spans.")
        return []
    rows = map(input_columns, sampling.sample(discovery.parts(request.source), request.source)[0])
    records = [row for row in rows if isinstance(row, Record)]
    if request.unit != "row":
        records = [unit for record in records for unit in cut(record, request.unit)]
    return random.Random(0).sample(records, min(len(records), _MAX_ROWS))


def _cut_to_watch(view: View, expected: pa.Table) -> Question | None:
    """Return the user's filter, or else the cut of a class that is looked for."""
    conditions = list(view.conditions)
    if view.top_share and view.by:
        scores = np.nan_to_num(view.by.of(expected), nan=-np.inf)
        lowest = float(f"{np.quantile(scores, 1 - view.top_share, method='lower'):.4g}")
        conditions.insert(0, Condition(((Comparison(view.by, ">=", lowest),),)))
    if conditions:
        return Question.of(conditions, view.predictions)
    question = usual_cut(view.predictions, [expected])
    return question if question and question.label_column and not question.measures_accuracy else None


def _difference_in_hits(condition: str, is_kept: np.ndarray, was_kept: np.ndarray) -> Difference:
    lost, gained, hits = (
        int((was_kept & ~is_kept).sum()),
        int((is_kept & ~was_kept).sum()),
        int(was_kept.sum()),
    )
    sentence = f"loses {lost} of the {counted(hits, 'row')} with {condition} and adds {gained}"
    if hits < _MIN_CHANGES / _MAX_CHANGED:
        progress.warn(
            f"The sample has only {counted(hits, 'row')} with {condition}, so it may hide what int8 loses."
        )
    return Difference((lost + gained) / max(1, hits), lost + gained, sentence)


def _differences(column: str, found: pa.Table, expected: pa.Table, view: View) -> Iterator[Difference]:
    kind = view.predictions[column].kind
    pairs = list(zip(found[column].to_pylist(), expected[column].to_pylist(), strict=True))
    if kind in ("label", "labels"):
        changed, labelled = sum(one != other for one, other in pairs), sum(map(any, pairs))
        share = changed / max(1, labelled)
        yield Difference(share, changed, f"changes {share:.1%} of the values of {column}")
    elif kind == "spans":
        spans = [tuple(map(_spans, pair)) for pair in pairs]
        counts = metrics.METRICS["typed-overlap"](spans)  # type: ignore[arg-type]
        share = 1 - counts.score.f1 if counts.predicted or counts.gold else 0
        changed = sum(one != other for one, other in spans)
        yield Difference(share, changed, f"changes {share:.1%} of the {column}")
    elif kind == "score":
        scores, exact = np.nan_to_num(np.array(pairs, float)).T
        share = float(np.abs(scores - exact).mean() / (exact.std() or np.inf))
        yield Difference(share, len(pairs), f"moves {column} by {share:.1%} of its standard deviation")


def _spans(stored: Sequence[dict] | None) -> list[Span]:
    return [Span(span["start"], span["end"], span["label"]) for span in stored or ()]
