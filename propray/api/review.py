"""The `export review` command."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from propray import progress
from propray.api.inputs import Data, PathLike, check_at_least, source_of, validated
from propray.errors import DataError
from propray.formats.files.in_memory import is_table
from propray.paths import to_path
from propray.recipe import data as data_keys
from propray.recipe.data import Source
from propray.records import Record, from_table


def export_review(
    silver: Data,
    output: PathLike,
    tool: str | None = None,
    rows: int = 200,
    *,
    gold: Data | Sequence[Data] | None = None,
    unit: str = "row",
    encoder: PathLike | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Choose the `rows` rows that are most worth labelling next, and write them to the new file `output`.

    `silver` is the output of `tag` or of a run, from which rows are chosen that are both uncertain and unlike
    each other. It may also be a plain pool, from which typical and varied rows are chosen. `unit` cuts such a
    pool into sentences or paragraphs, and `reading` holds its source keys, such as `text_column`. Both
    `silver` and `gold` may be tables in memory.

    `gold` names labelled files or runs whose rows are left out. A run's silver never gives that run's gold.
    `encoder` names a sentence encoder that compares texts by meaning instead of by their words.

    An `output` that ends in .csv, .tsv or .xlsx is a sheet, of which only the rows that someone has answered
    read back as gold. One that ends in .json holds tasks for Label Studio. `tool` names the format instead:
    `label-studio`, `doccano`, `csv` or `xlsx`.

    Returns the `output`, its `format`, the numbers of `rows` written and of rows that were `already_gold`,
    whether the choice `used_predictions`, and a sheet's `answer_column` or Label Studio's `interface` file.
    """
    # scikit-learn loads slowly.
    from propray.selection.export import write_review

    check_at_least("rows", rows, 1)
    is_several = isinstance(gold, list | tuple) and not is_table(gold)
    named_gold: Any = gold if is_several else [] if gold is None else [gold]
    source = source_of(silver, **reading)
    return write_review(
        source,
        to_path(output),
        to=tool,
        rows=rows,
        gold=list(map(source_of, named_gold)),
        unit=validated(data_keys.Data, unit=unit).unit,
        encoder=os.fspath(encoder) if encoder else None,
        tagged=_both_sides(source),
    )


def _both_sides(source: Source) -> Iterator[Record] | None:
    """Return the kept and the dropped rows, if the source is a filtered output of `tag` that has them."""
    from propray.annotate.filtering.tagged_output import TaggedOutput

    (name, *others), is_plain = source.path, source.reading == Source(path=source.path).reading
    is_path = not others and ("://" not in name or name.startswith("s3://"))
    tagged = TaggedOutput.at(to_path(name)) if is_path and is_plain else None
    if not (tagged and tagged.has_dropped_rows):
        return None
    try:
        tables = tagged.rows()
        first = next(tables)
    except DataError as error:
        progress.warn(f"{error} Only kept rows are chosen.")
        return None
    return (record for table, _ in chain([first], tables) for record in from_table(table))
