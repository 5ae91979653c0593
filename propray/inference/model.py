"""A trained model, which maps records to records."""

from collections.abc import Iterable, Iterator

from propray.errors import DataError
from propray.inference.pipeline import stream
from propray.models.chain import input_columns_of
from propray.models.folder import find_model
from propray.models.loading import open_predictor
from propray.models.runtime import Runtime
from propray.paths import AnyPath
from propray.records import Record, chunks


class Model:
    """Get one from `propray.load`."""

    def __init__(
        self,
        folder: str | AnyPath,
        precision: str = "auto",
        device: str | None = None,
        token_budget: int | None = None,
        expected_rows: int = 0,
        trusted: bool = False,
    ) -> None:
        runtime = Runtime.of(precision, device, token_budget, expected_rows, trusted)
        found = find_model(folder)
        self.precision = runtime.precision
        self._predictor = open_predictor(found, runtime)
        self._input_columns = input_columns_of(found)

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """One record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        predicted = stream(self._predictor, chunks(_as_records(texts)), list, lambda _, records, __: records)
        return [record for records in predicted for record in records]


def _as_records(texts: Iterable[str | Record]) -> Iterator[Record]:
    for index, item in enumerate(texts):
        record = item if isinstance(item, Record) else Record(str(index), item)
        try:
            record.text.encode()
        except (AttributeError, UnicodeEncodeError):
            raise DataError(
                f"Text {index} is {record.text!r:.60}, which is not a valid Unicode string."
            ) from None
        yield record
