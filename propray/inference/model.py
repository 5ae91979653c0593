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
    """A trained model that is ready to predict. Get one from `propray.load`."""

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
        model_folder = find_model(folder)
        self.precision = runtime.precision
        self._predictor = open_predictor(model_folder, runtime)
        self._input_columns = input_columns_of(model_folder)

    def predict(self, texts: Iterable[str | Record]) -> list[Record]:
        """Return one record per text, in order. A plain string gets its position as its id."""
        if isinstance(texts, str):
            raise DataError("predict takes a list of texts. For one text, write predict([text]).")
        predicted = stream(self._predictor, chunks(_as_records(texts)), list, lambda _, records, __: records)
        return [record for records in predicted for record in records]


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
