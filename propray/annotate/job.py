"""Brings a folder of tagged shards up to date with the input: plans, tags what is missing, and commits.

While shards are being tagged, the plan is saved now and then in the folder's staging area.
"""

import functools
import math
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from propray import gauges, paths, progress
from propray.annotate.columns import Columns
from propray.annotate.dispatch import SECONDS_BETWEEN_SAVES, showing_progress
from propray.annotate.forms import Form, KeptWriter, Target
from propray.annotate.plan import InputFiles, InputSettings, Plan, Range, new_ranges, range_of
from propray.annotate.request import TagRequest
from propray.annotate.spool import spooling
from propray.annotate.stream import RangeStream, ShardSize
from propray.annotate.survey import survey
from propray.backends.base import SHARDS_FOR_ONE_PROCESS, Backend, Show, map_unless_small
from propray.backends.local import LocalBackend
from propray.errors import DataError
from propray.formats.corpus import RowCounts
from propray.formats.files import parquet
from propray.inference.shards import Totals, read_totals, write_shard
from propray.inference.worker import TagJob
from propray.models.base import LlmAccess
from propray.models.chain import input_columns_of
from propray.models.loading import needs_torch, shard_scale
from propray.outputs.manifest import Kind
from propray.outputs.shards import ShardWriter, check_unchanged
from propray.paths import AnyPath
from propray.records import GPU_SHARD_SCALE
from propray.store.files import digest, for_each, read_json, write_json

REJECTED = "_rejected"
_REJECTS_FILE = re.compile(r"\d{6,}-[0-9a-f]{8}\.jsonl")
_LARGE_INPUT_BYTES = 32_000_000
"""The size from which an input has enough large shards for several GPUs."""
_FAST_SHARDS_WITHOUT_RAY = 32
"""The number of shards that a fast model tags in about the time that Ray takes to start."""
_MAX_SHARE_OF_A_WORKER = 1.5
"""A range is spooled if it is larger than so many times an even share of the work."""


class TaggingJob:
    """Tags the shards that are missing from a folder."""

    def __init__(
        self,
        request: TagRequest,
        files: InputFiles,
        model: str,
        folder: ShardWriter,
        form: Form,
        backend: Backend,
    ) -> None:
        """Make the plan, or refuse the input, without writing anything. `model` is the model's digest."""
        self._request, self._files, self._folder, self._backend = request, files, folder, backend
        self._draft_file, manifest = folder.staging / "_plan.json", folder.output.manifest
        stored = [read_json(self._draft_file)] if self._draft_file.is_file() else []
        stored += [manifest.job] if manifest and manifest.kind != Kind.KEPT else []
        earlier = [plan for plan in map(Plan.of, stored) if plan.model == model]
        precision = earlier[-1].precision if earlier and request.precision == "auto" else self._precision()
        settings = digest(model, precision, request.source.reading, *{request.unit} - {"row"})
        self._reading = InputSettings(request.source, input_columns_of(request.model), request.unit)
        models = list(map(str, request.model_sources))
        self.plan = plan = Plan(model, dict(form.predictions), models, {}, precision, settings, self._reading)
        if not any(map(self._take_over, earlier)) and folder.shards:
            progress.note("The input or the settings have changed, so everything is tagged again.")
        self._form = replace(form, predictions=plan.predictions)
        self._columns = Columns(one.columns for one in plan.ranges)
        self._add_ranges()

    @property
    def todo(self) -> list[Range]:
        shards = self._folder.shards
        return [
            one for one in self.plan.ranges if not (one.row_counts and shards.issuperset(one.shards.values()))
        ]

    def run(self, answers: AnyPath, kept: KeptWriter | None = None) -> None:
        """Carry out the plan. A language model's replies go to `answers`."""
        plan, folder = self.plan, self._folder
        wanted = {one.name for one in plan.ranges}
        stale = [name for name in folder.in_place if range_of(name) not in wanted]
        check_unchanged(folder.path / name for name in stale)
        if todo := self.todo:
            if self._request.check_precision and not folder.shards & set(plan.shards):
                self._request.check_precision(self._request)
            folder.begin(plan.stored())
            self._save_draft()
            try:
                self._tag(todo, answers, kept)
            finally:
                self._save_draft()
        else:
            progress.note("Already tagged.")
        row_counts = RowCounts.of([one.row_counts for one in plan.ranges if one.row_counts])
        gauges.Panel("Input").set(
            rows_read=row_counts.accepted + row_counts.rejected, rows_rejected=row_counts.rejected
        )
        self._check_row_counts(row_counts, bool(plan.shards))
        self._give_one_schema()
        totals = Totals.sum([one.totals for one in plan.ranges if one.totals])
        rates = {name: plan.summary.get(name) for name in ("rows_per_second", "megabytes_per_second")}
        plan.summary = totals.summary() | rates
        plan.summary |= {"precision": plan.precision, "rejected": row_counts.rejected}
        if stale:
            progress.note(f"Removing {len(stale):,} shards whose input or model has changed.")
        self._move_rejects()
        folder.commit(plan.stored(), plan.shards)

    def _precision(self) -> str:
        request = self._request
        if request.precision != "auto":
            return request.precision
        if not needs_torch(request.model):
            return "fp32"
        return self._backend.call(_best_precision, request.resources)

    def _take_over(self, earlier: Plan) -> bool:
        """Give the plan those ranges of an earlier one that can serve again, and return whether it could."""
        plan, files = self.plan, self._files
        ranges = list(filter(files.hold, earlier.ranges))
        # One file is written in input order, which ranges that were added later would break.
        order = list(dict.fromkeys(signature for one in ranges for signature in one.files))
        is_in_order = not self._request.is_file or order == list(files.parts)[: len(order)]
        # A model may write more columns than it did. Its stored shards serve unless the filter needs those.
        stored = earlier.predictions.keys() or plan.predictions.keys()
        if earlier.settings != plan.settings or not is_in_order or not self._request.view.columns <= stored:
            return False
        if ranges:
            plan.predictions = {name: kind for name, kind in plan.predictions.items() if name in stored}
        plan.ranges = [replace(one, samples=[files.samples[file] for file in one.files]) for one in ranges]
        homes = (self._request.home, self._folder.staging)
        reports = {name for home in homes for name in paths.names(home / REJECTED)}
        for one in plan.ranges:
            # Predictions outlast an output that is deleted. Its bad rows are found by reading them again.
            if one.row_counts and one.row_counts.rejected and f"{one.name}.jsonl" not in reports:
                one.row_counts = None
            # A command that was killed may have staged a shard in another form.
            one.totals = one.totals if self._folder.staged.isdisjoint(one.shards.values()) else None
        plan.summary = earlier.summary
        return True

    def _add_ranges(self) -> None:
        """Choose the size of the shards, and plan the files that no range has yet."""
        request, plan, files = self._request, self.plan, self._files
        planned = {signature for one in plan.ranges for signature in one.files}
        unplanned = [part for signature, part in files.parts.items() if signature not in planned]
        if not (parts := unplanned or [part for one in self.todo[:1] for part in files.parts_of(one)[:1]]):
            return
        is_large = sum(part.size for part in files.parts.values()) >= _LARGE_INPUT_BYTES
        on_gpus = is_large and needs_torch(request.model) and self._backend.uses_gpus(request.resources)
        self._size = ShardSize.scaled(GPU_SHARD_SCALE if on_gpus else shard_scale(request.model))
        max_rejected = 1 if planned else request.max_rejected
        found = survey(parts, self._reading, max_rejected, self._size, self._columns, self._backend)
        self._rows_in_shard, self._is_counted = found.rows_in_shard, bool(found.row_counts) and not planned
        if found.row_counts and not planned:
            self._check_row_counts(found.row_counts, found.row_counts.accepted > 0)
        if unplanned:
            first = 1 + max((int(one.name.partition("-")[0]) for one in plan.ranges), default=-1)
            key = digest(plan.settings, list(plan.predictions))
            plan.ranges += new_ranges(files, found.slices, found.rows_in_range, key, first)

    def _tag(self, todo: Sequence[Range], answers: AnyPath, kept: KeptWriter | None) -> None:
        request, plan, folder, started = self._request, self.plan, self._folder, time.monotonic()
        llm = LlmAccess(request.llm, answers) if request.llm else None
        job = TagJob(request.model, plan.precision, columns=None, trusted=request.trusted, llm=llm)
        streams = self._streams(todo, Target(folder.place, self._form, kept))
        left, shards = sum(one.expected_rows for one in streams), sum(one.expected_shards for one in streams)
        rows, about = sum(one.expected_rows for one in plan.ranges), "" if self._is_counted else "about "
        positions = {one.name: index for index, one in enumerate(plan.ranges)}
        earlier, last_saved = folder.shards, started
        new, counted, sums = Totals(), set[str](), dict[str, Totals]()
        with showing_progress(job, rows, left, len(earlier), shards, about=about) as show:
            for result in self._results(streams, job, show):
                if isinstance(result, Range):
                    names = result.shards.values()
                    folder.add(set(names) - earlier)
                    # The totals of a spooled shard are lost if its worker dies later.
                    result.totals = sums.pop(result.name, None) if counted.issuperset(names) else None
                    plan.ranges[positions[result.name]] = result
                elif result.shard not in counted:
                    counted.add(result.shard)
                    name = range_of(result.shard)
                    sums[name] = Totals.sum([sums[name], result]) if name in sums else result
                    if result.shard not in earlier:
                        new = Totals.sum([new, result])
                        show(result)
                if time.monotonic() - last_saved > SECONDS_BETWEEN_SAVES:
                    self._save_draft()
                    last_saved = time.monotonic()
        # Workers may also have rewritten earlier shards.
        folder.add(folder.place.shards())
        seconds = time.monotonic() - started
        plan.summary = {
            "rows_per_second": new.rows / seconds,
            "megabytes_per_second": new.text_bytes / 1e6 / seconds,
        }

    def _streams(self, todo: Sequence[Range], target: Target) -> list[RangeStream]:
        folder, columns, streams = self._folder, self._columns.dump(), []
        starts = {name: start for one in todo for start, name in one.shards.items()}
        committed: dict[str, dict[int, AnyPath]] = {one.name: {} for one in todo}
        for name in folder.shards:
            if (files := committed.get(range_of(name))) is not None:
                start = int(name.removesuffix(".parquet").rpartition("-")[2])
                files[starts.get(name, start)] = folder.file(name)
        for one in todo:
            parts, files = self._files.parts_of(one), committed[one.name]
            rows = max(1, one.expected_rows - len(files) * self._rows_in_shard)
            shards = math.ceil(rows / self._rows_in_shard)
            rejects = folder.staging / REJECTED / f"{one.name}.jsonl"
            streams.append(
                RangeStream(
                    one, parts, self._reading, self._size, columns, target, files, rejects, rows, shards
                )
            )
        return streams

    def _results(self, streams: Sequence[RangeStream], job: TagJob, show: Show) -> Iterator[Totals | Range]:
        """Tag the streams, through the spool where that gives idle workers a share of a large one."""
        request, backend, staging = self._request, self._backend, self._folder.staging
        rows = sum(stream.expected_rows for stream in streams)
        is_fast = shard_scale(request.model) > GPU_SHARD_SCALE
        is_small = rows <= self._rows_in_shard * (_FAST_SHARDS_WITHOUT_RAY if is_fast else 1)
        shards = sum(stream.expected_shards for stream in streams)
        # A language model's server does the work. In one process its limits hold, and no worker gets the key.
        workers = 0 if job.llm else backend.tagger_count(job, request.resources, shards, is_small)
        if not workers:
            yield from (result for _, result in LocalBackend().tag(job, streams, request.resources))
            return
        if request.imported:
            job = replace(job, model=staging / "model")
            paths.copy_tree(request.model, job.model)
        # No other machine can read a table in memory.
        limit = 0 if request.in_memory else max(self._rows_in_shard, _MAX_SHARE_OF_A_WORKER * rows / workers)
        direct = [stream for stream in streams if stream.expected_rows <= limit]
        large = [stream for stream in streams if stream.expected_rows > limit]
        of_large: list[Any] = []
        with spooling(large, staging / "spool", workers, of_large) as lanes:
            yield from (result for _, result in backend.tag(job, [*lanes, *direct], request.resources, show))
        yield from of_large

    def _give_one_schema(self) -> None:
        """Rewrite the shards that were written before a column was added or widened, or in another form."""
        plan, folder = self.plan, self._folder
        columns = Columns(one.columns for one in plan.ranges)
        columns.note_json_columns()
        key = self._form.key(columns.fields())
        ranges = [one for one in plan.ranges if not (one.totals and one.totals.form == key)]
        files = {name: folder.file(name) for one in ranges for name in one.shards.values()}
        check_unchanged(files.values())
        totals = dict(zip(files, for_each(read_totals, files.values()), strict=True))
        if names := [name for name in totals if totals[name].form != key]:
            # A kill must not leave rewritten shards beside a plan that vouches for their earlier form.
            for one in ranges:
                one.totals = None
            self._save_draft()
            tasks = [(files[name], folder.place(name), totals[name]._replace(form=key)) for name in names]
            rewrite = functools.partial(_rewrite, self._form, columns.fields())
            list(map_unless_small(self._backend, rewrite, tasks, len(tasks) <= SHARDS_FOR_ONE_PROCESS))
            folder.add(names)
        for one in ranges:
            one.totals = Totals.sum([totals[name] for name in one.shards.values()])._replace(form=key)

    def _move_rejects(self) -> None:
        wanted = {f"{one.name}.jsonl" for one in self.plan.ranges}
        folder, staged = self._request.home / REJECTED, self._folder.staging / REJECTED
        for name in filter(_REJECTS_FILE.fullmatch, paths.names(folder) - wanted):
            (folder / name).unlink()
        for_each(lambda name: paths.move(staged / name, folder / name), paths.names(staged) & wanted)
        paths.remove_if_empty(folder)

    def _check_row_counts(self, row_counts: RowCounts, has_rows: bool) -> None:
        row_counts.check(self._request.max_rejected)
        if not has_rows:
            raise DataError(f"{self._request.source} holds no rows to tag.")

    def _save_draft(self) -> None:
        write_json(self._draft_file, self.plan.stored())


def _rewrite(form: Form, columns: Sequence[pa.Field], task: tuple[AnyPath, AnyPath, Totals]) -> None:
    """Copy a shard to another path, in this form and with these other columns."""
    source, target, totals = task
    write_shard(form.of(parquet.table(source), columns), totals, target, first_wins=False)


def _best_precision() -> str:
    # Imported here, so that a driver which only hands out shards never loads torch.
    from propray.nn.precision import best_precision

    return best_precision()
