"""A trained model, which maps records to records."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from propray.errors import DataError
from propray.formats.annotations.prob_columns import without_maps
from propray.formats.files import in_memory
from propray.formats.files.discovery import Part
from propray.formats.nested import dotted_columns, with_values_at
from propray.formats.parsing import parsed
from propray.formats.rows import Row, find_column, renamed_input_column
from propray.inference.model_files import LoadedFolder, PackedFolder
from propray.inference.pipeline import run_pipelined
from propray.inference.plain_texts import predicted_records, predicted_tables
from propray.models import side_by_side
from propray.models.base import LlmAccess, Work
from propray.models.chain import input_columns_of
from propray.models.folder import find_model, members_of, read_description
from propray.models.loading import needs_torch, open_predictor
from propray.models.outputs import predictions_of
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.values import NGRAMS
from propray.records import FIELDS, GPU_SHARD_SCALE, Record, Records, in_shards
from propray.tasks.from_records import as_table, with_predictions

_TABLE = Part("table", "jsonl", "", 0, "")
_FIELDS_READ = ("id", "doc_id", "offset", "lang")
_last_unpickled: dict[tuple[Any, ...], "Model"] = {}
"""The model that this process last got from a pickle, since a worker may be sent it with every batch."""


class Model:
    """A trained model that is ready to predict. Get one from `propray.load`."""

    def __init__(
        self,
        folder: str | AnyPath,
        precision: str = "auto",
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
        llm: LlmAccess | None = None,
    ) -> None:
        runtime = Runtime(precision, device, token_budget, expected_rows, trusted, llm)
        model_folder = find_model(folder)
        is_network = needs_torch(model_folder)
        self.precision = runtime.precision if is_network else "fp32"
        self._predictor = open_predictor(model_folder, runtime)
        self._input_columns = input_columns_of(model_folder)
        self._predictions = predictions_of(model_folder)
        self._shard_scale = GPU_SHARD_SCALE if is_network and runtime.device.type == "cuda" else 1
        self._reads_text_alone = read_description(model_folder)["kind"] == NGRAMS
        self._folder = LoadedFolder.of(model_folder)
        self._arguments = {
            "precision": precision,
            "device": device,
            "token_budget": token_budget,
            "expected_rows": expected_rows,
            "trusted": trusted,
            "llm": llm,
        }
        task, labels = _task_and_labels(model_folder)
        self.task: str | dict[str, str] = task
        """The task, such as `tagging`. A chain has its last member's, and named models have one by name."""
        self.labels: list[str] | dict[str, list[str]] = labels
        """The labels that the model can give. Untyped spans and scores have none."""

    def predict(self, texts: Any, *, text_column: str = "text", id_column: str = "id") -> list[Record]:
        """Return one record for each text, record or row of a table, in order.

        A table is a pandas or Polars frame, an Arrow table, a `datasets.Dataset`, a list of dicts or a dict
        of columns. Whatever has no id gets its position as one, and a missing text gets no prediction.
        """
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        if isinstance(texts, list | tuple) and (plain := self._plain_texts(texts, text_column)):
            return predicted_records(self._predictor, texts, plain, self._predictions)
        rows = list(self._as_records(texts, text_column, id_column))
        groups = self._predict_in_shards(record for record, has_text in rows if has_text)
        predicted = iter([record for group, _ in groups for record in group])
        return Records(next(predicted) if has_text else record for record, has_text in rows)

    def annotate(self, data: Any, *, text_column: str = "text") -> Any:
        """Return a table of the same kind as `data`, with the predictions as further columns.

        Each label's probability is a column `probs.LABEL`. A column of the input whose name a prediction
        needs is kept as `input_NAME`. A row without a text gets nulls.
        """
        is_empty_list = isinstance(data, list) and not data
        if not (in_memory.is_table(data) or isinstance(data, Mapping) or is_empty_list):
            raise DataError(f"annotate takes a table, and got {data!r:.60}. For texts, use predict.")
        own = in_memory.column_names(data)
        if plain := self._plain_texts(data, text_column):
            has_text = plain.is_valid().to_numpy()
            tables = list(predicted_tables(self._predictor, plain.drop_null()))
        else:
            has_text, tables = self._predict_by_rows(data, text_column)
        if not tables:
            # Only a prediction shows the columns' types.
            ((_, predicted),) = self._predict_in_shards([Record("", "", spans=())])
            tables = [predicted.slice(0, 0)]
        predicted = pa.concat_tables(table.select(self._predictions) for table in tables)
        added = without_maps(predicted.replace_schema_metadata(), self._predictions, as_columns=True)
        if not has_text.all():
            added = added.take(pa.array(np.cumsum(has_text) - 1, mask=~has_text))
        # Gold `labels` beside a predicted `label` would be read back in its place.
        taken = {*added.column_names, *self._input_columns.writes}
        renames = {name: renamed_input_column(name, own) for name in own if name in taken}
        return in_memory.with_added_columns(data, added, renames)

    def __fspath__(self) -> str:
        """Return the model's folder, so that a model can stand wherever its folder can."""
        return str(self._folder.checked())

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (PackedFolder.of(self._folder), self._arguments)

    def __repr__(self) -> str:
        return f"<propray.Model task={self.task!r} labels={self.labels!r} precision={self.precision!r}>"

    def _plain_texts(self, data: Any, text_column: str) -> pa.ChunkedArray | None:
        """Return the texts in Arrow, if the model is one that records would only slow down."""
        return in_memory.text_array(data, text_column) if self._reads_text_alone else None

    def _predict_by_rows(self, data: Any, text_column: str) -> tuple[np.ndarray, list[pa.Table]]:
        """Return whether each row of a table has a text, and the predictions for those that do."""
        own = dict.fromkeys(map(str, in_memory.column_names(data)))
        # Spans may stand in any of the columns that labelling tools write.
        if not self._input_columns.reads_spans and find_column(own, text_column):
            names = text_column, *_FIELDS_READ, *self._predictor.info.tag_columns
            data = in_memory.only_columns(data, {name.lower() for name in names})
        rows = list(self._as_records(data, text_column, "id"))
        groups = self._predict_in_shards(record for record, has_text in rows if has_text)
        return np.array([has_text for _, has_text in rows], bool), [predicted for _, predicted in groups]

    def _predict_in_shards(self, records: Iterable[Record]) -> Iterator[tuple[list[Record], pa.Table]]:
        """Yield groups of records with their predictions, each also as a table."""
        return run_pipelined(
            in_shards(records, self._shard_scale), self._prepare, self._compute, self._finish
        )

    def _prepare(self, records: list[Record]) -> tuple[list[Record], Any]:
        return records, self._predictor.prepare(as_table(records, self._predictor.info.tag_columns))

    def _compute(self, prepared: tuple[list[Record], Any]) -> tuple[list[Record], Any]:
        return prepared[0], self._predictor.compute(prepared[1], Work())

    def _finish(self, computed: tuple[list[Record], Any]) -> tuple[list[Record], pa.Table]:
        predicted = self._predictor.finish(computed[1], Work())
        return with_predictions(computed[0], predicted, self._input_columns.writes), predicted

    def _as_records(self, texts: Any, text_column: str, id_column: str) -> Iterator[tuple[Record, bool]]:
        """Yield each text or row as a record, with whether it has a text."""
        source = Source(path=["table"], text_column=text_column, id_column=id_column)
        is_table = isinstance(texts, Mapping) or in_memory.is_table(texts)
        is_list = isinstance(texts, list | tuple)
        # A dict may leave out its text, as long as another has the column.
        has_column = (
            is_table
            and is_list
            and any(find_column(dict.fromkeys(map(str, row)), text_column) for row in texts)
        )
        for index, text in enumerate(in_memory.rows_of(texts) if is_table else texts):
            if isinstance(text, Mapping):
                lacks_text = has_column and find_column(text, text_column) is None
                yield self._row_as_record({**text, text_column: None} if lacks_text else text, index, source)
                continue
            if in_memory.is_missing(text):
                yield Record(str(index), ""), False
                continue
            record = text if isinstance(text, Record) else Record(str(index), text)
            try:
                record.text.encode()
            except (AttributeError, UnicodeEncodeError):
                raise DataError(
                    f"Text {index} is {record.text!r:.60}, which is not a valid Unicode string."
                ) from None
            yield record, True

    def _row_as_record(self, values: Mapping[str, Any], index: int, source: Source) -> tuple[Record, bool]:
        """Read a table's row as `tag` reads a file's, and return it with whether it has a text."""
        values = with_values_at(values, dotted_columns(source))
        if (text_name := find_column(values, source.text_column)) is None:
            raise DataError(
                f"Row {index} has no column {source.text_column!r}, only {', '.join(map(repr, values))}. "
                "Name the text's column with text_column=."
            )
        has_text = not in_memory.is_missing(values[text_name])
        input_columns = self._input_columns if has_text else replace(self._input_columns, reads_spans=False)
        row = Row("table", None, values if has_text else {**values, text_name: ""}, in_memory=True)
        part, labelled = replace(_TABLE, name=str(index)), input_columns.reads_spans
        ((_, parsed_row),) = parsed(part, source, labelled=labelled, rows=[row], spans_only=True)
        record = input_columns(parsed_row)
        if isinstance(record, str):
            raise DataError(f"Row {index}: {record}")
        if has_text:
            return record, True
        unset: dict[str, Any] = dict.fromkeys(input_columns.writes.intersection(FIELDS))
        return replace(record, **unset), False


def _task_and_labels(folder: AnyPath) -> tuple[Any, Any]:
    description = read_description(folder)
    if description["kind"] != side_by_side.KIND:
        return description["task"], list(filter(None, description["settings"]["labels"]))
    members = {name: _task_and_labels(member) for name, member in members_of(folder).items()}
    tasks, labels = zip(*members.values(), strict=True)
    return dict(zip(members, tasks, strict=True)), dict(zip(members, labels, strict=True))


def _unpickle(folder: PackedFolder, arguments: dict[str, Any]) -> Model:
    key = (folder.origin, repr(arguments))
    model = _last_unpickled.get(key) or Model(folder.unpack(), **arguments)
    _last_unpickled.clear()
    _last_unpickled[key] = model
    return model
