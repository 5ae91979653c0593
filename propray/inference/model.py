"""A trained model, which maps records to records."""

from collections.abc import Iterable, Iterator
from typing import Any

from propray.errors import DataError
from propray.inference.pipeline import run_pipelined
from propray.models.base import LlmAccess, Work
from propray.models.chain import input_columns_of
from propray.models.folder import find_model
from propray.models.loading import open_predictor
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.records import GPU_CHUNK_SCALE, Record, chunks
from propray.tasks.from_records import as_table, with_predictions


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
        runtime = Runtime.of(precision, device, token_budget, expected_rows, trusted, llm)
        model_folder = find_model(folder)
        self.precision = runtime.precision
        self._predictor = open_predictor(model_folder, runtime)
        self._input_columns = input_columns_of(model_folder)
        self._chunk_scale = GPU_CHUNK_SCALE if runtime.device.type == "cuda" else 1

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """Return one record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        groups = chunks(_as_records(texts), self._chunk_scale)
        return [
            record
            for group in run_pipelined(groups, self._prepare, self._compute, self._finish)
            for record in group
        ]

    def _prepare(self, records: list[Record]) -> tuple[list[Record], Any]:
        return records, self._predictor.prepare(as_table(records, self._predictor.info.tag_columns))

    def _compute(self, prepared: tuple[list[Record], Any]) -> tuple[list[Record], Any]:
        return prepared[0], self._predictor.compute(prepared[1], Work())

    def _finish(self, computed: tuple[list[Record], Any]) -> list[Record]:
        predicted = self._predictor.finish(computed[1], Work())
        return with_predictions(computed[0], predicted, self._input_columns.writes)


def _as_records(texts: Iterable[str | Record]) -> Iterator[Record]:
    for index, text in enumerate(texts):
        record = text if isinstance(text, Record) else Record(str(index), text)
        try:
            record.text.encode()
        except (AttributeError, UnicodeEncodeError):
            raise DataError(
                f"Text {index} is {record.text!r:.60}, which is not a valid Unicode string."
            ) from None
        yield record
