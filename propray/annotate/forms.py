"""The forms in which `tag` stores a shard: all its rows, only their predictions, or the kept rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from propray.annotate.columns import other_fields
from propray.annotate.filtering.view import View
from propray.annotate.plan import range_of
from propray.formats.annotations.prob_columns import Predictions, gathered_columns, without_maps
from propray.formats.files.column_types import for_parquet
from propray.inference.shards import Shard, Totals, write_shard
from propray.models.base import ModelInfo, Work
from propray.outputs.manifest import SHARD
from propray.outputs.shards import Place
from propray.records import FIELDS, SCHEMA, holds_json, with_schema
from propray.store.files import digest

_TEXT_BYTES = "text_bytes"
"""The column of stored predictions that shows whether they still line up with the input's rows."""


def text_bytes(shard: pa.Table) -> pa.ChunkedArray:
    """Return the length of each row's text, whether the shard holds the rows or only their predictions."""
    return pc.binary_length(shard["text"]) if "text" in shard.column_names else shard[_TEXT_BYTES]


@dataclass(frozen=True)
class Form:
    """The columns of the shards of one output."""

    predictions: Predictions
    probs_as_columns: bool = False
    has_rows: bool = True
    """Whether a shard holds its rows, and not only their predictions."""

    def key(self, columns: Iterable[pa.Field]) -> str:
        """Return a digest of the schema that shards have if the input has these other columns."""
        fields = [f"{field} as JSON" if holds_json(field) else field for field in columns]
        return digest(list(self.predictions), self.has_rows and [self.probs_as_columns, fields])

    def other_columns(self, tagged: pa.Table) -> list[pa.Field]:
        return [field for field in other_fields(tagged.schema) if field.name not in self.predictions]

    def of(self, tagged: pa.Table, columns: Sequence[pa.Field]) -> pa.Table:
        """Return tagged rows of any form in this one, with just these other columns."""
        tagged = gathered_columns(tagged, self.predictions)
        if not self.has_rows:
            scores = tagged.select(list(self.predictions)).append_column(_TEXT_BYTES, text_bytes(tagged))
            return without_maps(scores, self.predictions)
        others = with_schema(tagged.drop_columns(list(FIELDS)), map(for_parquet, columns))
        sources = dict.fromkeys(FIELDS, tagged) | {field.name: others for field in columns}
        sources |= dict.fromkeys(self.predictions, tagged)
        schema = pa.schema([table.field(name) for name, table in sources.items()], SCHEMA.metadata)
        table = pa.Table.from_arrays([table[name] for name, table in sources.items()], schema=schema)
        return without_maps(table, self.predictions, as_columns=self.probs_as_columns)


@dataclass(frozen=True)
class KeptWriter:
    """Writes the rows that a filter keeps of a shard, under a name that stands for just those rows."""

    view: View
    place: Place
    ranked_among: str = ""
    """The digest of all the shards, if it depends on the others which rows a shard keeps or holds."""

    @property
    def form(self) -> Form:
        return Form(self.view.predictions, self.view.probs_as_columns)

    def name(self, shard: str, columns: Sequence[pa.Field]) -> str:
        # The shards of one range share the digest, so that their names sort in order.
        key = digest(range_of(shard), self.view.key, self.form.key(columns), self.ranked_among)
        return SHARD.sub(rf"part-\g<number>-{key[:8]}-\g<start>.parquet", shard)

    def write(self, kept: pa.Table, shard: str, columns: Sequence[pa.Field]) -> Totals:
        kinds = {name: prediction.kind for name, prediction in self.view.predictions.items()}
        prefixes = {
            name: name.removesuffix(kind)[:-1] + ": " * (name != kind)
            for name, kind in kinds.items()
            if kind in ("label", "labels", "spans")
        }
        model = ModelInfo("", {}, (), prefixes, [name for name, kind in kinds.items() if kind == "spans"])
        totals = Totals.of(kept, model, Work(), 0)._replace(shard=self.name(shard, columns))
        write_shard(self.form.of(kept, columns), totals, self.place(totals.shard), first_wins=False)
        return totals


@dataclass(frozen=True)
class Target:
    """Where and how workers store the shards that they tag."""

    place: Place
    form: Form
    kept: KeptWriter | None = None
    """The writer for a filter that each row meets or fails by itself, which saves reading the input again."""


@dataclass(frozen=True)
class OutputShard(Shard):
    """A shard of `tag`, which is stored in its output's form."""

    name: str
    target: Target

    def commit(self, tagged: pa.Table, totals: Totals) -> Totals:
        form, kept = self.target.form, self.target.kept
        columns = form.other_columns(tagged)
        if kept and (is_kept := kept.view.passes(tagged)).any():
            kept.write(tagged if is_kept.all() else tagged.filter(is_kept), self.name, columns)
        totals = totals._replace(shard=self.name, input_rows=len(self.rows), form=form.key(columns))
        return super().commit(form.of(tagged, columns), totals)
