"""Brings a folder of tagged shards up to date with the input.

The plan, which lists the bundles of input files, is drafted in the spool. It becomes the folder's marker
before tagging if nothing is lost by that, and otherwise once the new shards are ready to replace the old.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from propray import gauges, paths, progress
from propray.annotate.bundles import InputFiles, cut_bundles
from propray.annotate.columns import Columns
from propray.annotate.dispatch import summarise_shards, tag_missing_shards
from propray.annotate.request import TagRequest, work_folder
from propray.annotate.shard_folder import ShardFolder, check_unchanged, for_each, shards_among
from propray.annotate.spool import REJECTED, Bundle, BundleCutter, SpooledRows
from propray.backends.base import Backend
from propray.errors import ConfigError, DataError
from propray.formats import parquet
from propray.formats.corpus import Tally
from propray.formats.finished import MARKER
from propray.inference.shards import Shard, read_totals, write_shard
from propray.inference.worker import TagJob
from propray.models.base import LlmAccess
from propray.models.chain import input_columns_of
from propray.models.outputs import predictions_of
from propray.paths import AnyPath
from propray.records import FIELDS, GPU_CHUNK_SCALE, holds_json, with_schema
from propray.store.files import atomic_write, digest, read_json, write_json

_LARGE_INPUT_BYTES = 32_000_000
"""The size from which an input has enough large shards for several GPUs."""
_REJECTS_FILE = re.compile(r"\d{6}-[0-9a-f]{8}\.jsonl")


class TaggingJob:
    """The work that `folder` lacks, if it is to hold all the input's rows as the model tags them."""

    def __init__(self, request: TagRequest, files: InputFiles, model: str, folder: ShardFolder) -> None:
        """`model` is the digest of the request's model."""
        self.folder, self._request, self._files, self._model = folder, request, files, model
        self._home = work_folder(request.output)
        self._draft_path = folder.spool / MARKER
        self._draft = read_json(self._draft_path) if self._draft_path.is_file() else {}
        self._precision = request.precision
        if self._precision == "auto":
            plans = (plan for plan in (folder.marker, self._draft) if plan.get("model") == model)
            self._precision = next(plans, {}).get("precision", "auto")

    @property
    def is_current(self) -> bool:
        """Whether the folder was finished with this input, model and settings."""
        marker = self.folder.marker
        is_same = self.folder.is_finished and marker["whole"] == self._input_key
        return is_same and all(map(self._files.hold, bundles_in(marker)))

    @property
    def keeps_tagged_rows(self) -> bool:
        """Whether the input still has all the files whose rows are tagged, though they may have moved."""
        folder = self.folder
        return bool(folder.marker) and all(
            self._files.hold(bundle)
            for bundle in bundles_in(folder.marker)
            if folder.is_finished or bundle.shard(0) in folder.shards
        )

    def run(self, backend: Backend, *, is_last_step: bool = True) -> None:
        """Bring the folder up to date. Unless this is the last step, readers still see it as unfinished."""
        folder = self.folder
        if self.is_current and folder.shards == set(shard_names(folder.marker)):
            progress.note("Already tagged.")
            bundles = [asdict(self._files.with_samples(bundle)) for bundle in bundles_in(folder.marker)]
            marker = {**folder.marker, **self._description(), "bundles": bundles}
            if marker != folder.marker:
                folder.save_marker(marker)
            folder.remove_temporary_files()
            return
        if self._precision == "auto":
            self._precision = backend.call(_best_precision, self._request.resources)
        with self._undone_if_refused():
            plan = self._cut(backend)
            tally = Tally.of([Tally(**bundle.tally) for bundle in bundles_in(plan)])
            gauges.Panel("Input").set(rows_read=tally.accepted + tally.rejected, rows_rejected=tally.rejected)
            tally.check(self._request.max_rejected)
            if not tally.accepted:
                raise DataError(f"{self._request.source} holds no rows to tag.")
            self._tag(plan, backend)
        totals = summarise_shards([folder.path / name for name in shard_names(plan)])
        summary = {
            "output": str(self._request.output),
            **totals,
            "precision": self._precision,
            "rejected": tally.rejected,
            "rejected_folder": str(self._home / REJECTED) if tally.rejected else None,
        }
        if is_last_step:
            folder.finish(summary)
        else:
            folder.marker["summary"] = summary

    @property
    def _settings_key(self) -> str:
        return digest(self._model, self._precision, self._request.source.reading)

    @property
    def _input_key(self) -> str:
        return digest(self._settings_key, list(self._files.parts))

    def _description(self) -> dict[str, Any]:
        predictions = predictions_of(self._request.model)
        return {
            "model": self._model,
            "input": list(self._request.source.path),
            "predictions": {name: prediction._asdict() for name, prediction in predictions.items()},
        }

    def _cut(self, backend: Backend) -> dict[str, Any]:
        """Cut the input into spool files, and return the plan."""
        request, folder = self._request, self.folder
        earlier = self._earlier_plan()
        scale = earlier.get("shard_scale")
        if not scale:
            is_large = sum(part.size for part in self._files.parts.values()) >= _LARGE_INPUT_BYTES
            scale = GPU_CHUNK_SCALE if is_large and backend.uses_gpus(request.resources) else 1
        plan = {
            **self._description(),
            "precision": self._precision,
            "settings": self._settings_key,
            "whole": self._input_key,
            "shard_scale": scale,
            "columns": earlier.get("columns"),
        }

        def save(bundles: Sequence[Bundle]) -> None:
            write_json(self._draft_path, {**plan, "bundles": list(map(asdict, bundles))})

        cutter = BundleCutter(
            request.source, request.max_rejected, folder.spool, input_columns_of(request.model), scale
        )
        stored, key = folder.shards | paths.names(folder.spool), (self._settings_key, scale)
        bundles = cut_bundles(self._files, bundles_in(earlier), stored, key, cutter, backend, save)
        return {**plan, "bundles": list(map(asdict, bundles))}

    def _earlier_plan(self) -> dict[str, Any]:
        """Return the latest plan whose bundles can serve again, or an empty one."""
        for plan in (self._draft, self.folder.marker):
            # One file is written in input order, which bundles that were added later would break.
            is_in_order = self._home == self._request.output or (
                plan.get("whole") == self._input_key and all(map(self._files.hold, bundles_in(plan)))
            )
            if plan.get("settings") == self._settings_key and is_in_order:
                return plan
        if self.folder.shards:
            progress.note("The input or the settings have changed, so everything is tagged again.")
        return {}

    def _tag(self, plan: dict[str, Any], backend: Backend) -> None:
        """Tag the plan's missing shards, and leave exactly its shards in the folder, under one schema."""
        request, folder, wanted = self._request, self.folder, set(shard_names(plan))
        all_columns = Columns(bundle.columns for bundle in bundles_in(plan))
        all_columns.note_json_columns()
        columns = all_columns.for_parquet()
        schema_key = digest([f"{field} as JSON" if holds_json(field) else field for field in columns])
        stale, tagged = folder.shards - wanted, wanted & (folder.shards | paths.names(folder.spool))
        has_one_schema = not tagged or plan["columns"] == schema_key
        plan["columns"] = schema_key if has_one_schema else None
        check_unchanged(folder.path / name for name in (stale if has_one_schema else folder.shards))
        write_json(self._draft_path, plan)

        replaces_output = bool(stale) or folder.is_finished
        if not replaces_output:
            self._adopt(plan)
        target = folder.spool if replaces_output else folder.path
        shards = [
            Shard(SpooledRows(folder.spool / bundle.spool_file(index), rows), target / bundle.shard(index))
            for bundle in bundles_in(plan)
            for index, rows in enumerate(bundle.rows)
            if not (replaces_output and bundle.shard(index) in folder.shards)
        ]
        llm = LlmAccess(request.llm, self._home / "_answers") if request.llm else None
        job = TagJob(request.model, self._precision, columns=columns, trusted=request.trusted, llm=llm)
        if request.imported and tagged != wanted:
            job = replace(job, model=folder.spool / "model")
            paths.copy_tree(request.model, job.model)
        if shards:
            tag_missing_shards(backend, job, shards, request.resources, "Tagging")
        if stale:
            progress.note(f"Removing {len(stale):,} shards whose input has changed or gone.")
        if replaces_output:
            self._adopt(plan)
        folder.shards = wanted
        if not has_one_schema:
            predicted = plan["predictions"]
            for_each(lambda name: _rewrite_with_columns(folder.path / name, columns, predicted), tagged)
            folder.marker["columns"] = schema_key

    def _adopt(self, plan: dict[str, Any]) -> None:
        """Make the plan the folder's marker, with the shards and rejected rows that are ready for it."""
        self.folder.switch_to(plan, shard_names(plan))
        wanted = {f"{bundle.name}.jsonl" for bundle in bundles_in(plan)}
        rejected, spooled = self._home / REJECTED, self.folder.spool / REJECTED
        for name in filter(_REJECTS_FILE.fullmatch, paths.names(rejected) - wanted):
            (rejected / name).unlink()
        for name in paths.names(spooled) & wanted:
            paths.move(spooled / name, rejected / name)
        paths.remove_if_empty(rejected)

    @contextmanager
    def _undone_if_refused(self) -> Iterator[None]:
        """Put the folder back as it was, if the block meets bad input or settings before it tags a shard."""
        folder, rejected = self.folder, self._home / REJECTED
        places = (folder.path, folder.spool, folder.spool / REJECTED, rejected)
        before = {place: paths.names(place) for place in places}
        books = {
            file: file.read_bytes() for file in (folder.path / MARKER, self._draft_path) if file.is_file()
        }
        try:
            yield
        except (ConfigError, DataError):
            new = {place: paths.names(place) - before[place] for place in places}
            if not any(map(shards_among, new.values())):
                for file in (file for file in books if file.read_bytes() != books[file]):
                    with atomic_write(file) as draft:
                        draft.write_bytes(books[file])
                paths.remove_tree(folder.spool / "model")
                for place in (rejected, folder.spool / REJECTED, folder.spool, folder.path):
                    for name in new[place] - {"_ray.log"}:
                        (place / name).unlink(missing_ok=True)
                    paths.remove_if_empty(place)
            raise


def bundles_in(plan: dict[str, Any]) -> list[Bundle]:
    return [Bundle(**fields) for fields in plan.get("bundles", ())]


def shard_names(plan: dict[str, Any]) -> list[str]:
    """Return the names of a plan's shards, in order."""
    return [name for bundle in bundles_in(plan) for name in bundle.shards]


def _rewrite_with_columns(file: AnyPath, columns: Sequence[pa.Field], predicted: Collection[str]) -> None:
    """Give a tagged shard the columns that later input has added or widened."""
    table = parquet.table(file)
    own = [field for field in table.schema if field.name in predicted and field.name not in FIELDS]
    write_shard(with_schema(table, [*columns, *own]), read_totals(file), file, first_wins=False)


def _best_precision() -> str:
    # Imported here, so that a driver which only hands out shards never loads torch.
    from propray.nn.precision import best_precision

    return best_precision()
