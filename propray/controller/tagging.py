"""Tags a user's corpus: cuts it into shards once, then has the backend tag those that are missing."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from propray import progress
from propray.controller.backend import Backend, Workers
from propray.controller.spool import Spool, SpooledRows
from propray.errors import ConfigError, DataError
from propray.formats import Corpus, jsonl, layout
from propray.inference.folder import read_description
from propray.inference.shards import Shard, TagJob, summarise
from propray.recipe.schema import Source
from propray.records import FORMAT, from_table
from propray.store.files import committing, content_digest, digest, listing_digest, read_json, write_json

_MARKER = "_propray.json"
_WRITABLE = (".jsonl", ".jsonl.gz", ".ndjson", ".parquet")


def tag_shards(backend: Backend, job: TagJob, shards: Sequence[Shard], workers: Workers, title: str) -> None:
    missing = [shard for shard in shards if not shard.output.exists()]
    total = sum(len(shard.rows) for shard in shards)
    left = sum(len(shard.rows) for shard in missing)
    if not missing:
        progress.note(f"{title}: already tagged.")
        return
    progress.note(
        f"{title}: tagging {left:,} rows in {job.precision}" + (f", of {total:,}." if left < total else ".")
    )
    with progress.bar(title, total, "rows") as update:
        update(total - left)
        for rows in backend.tag(job, missing, workers):
            left -= rows
            update(total - left)


def work_folder(output: Path) -> Path:
    """Where the shards go: `output` itself, or a hidden folder beside it if it names a file."""
    if output.is_dir() or not (
        layout.format_of(output) or output.suffix.lower() in (".xlsx", ".labels", ".gz")
    ):
        if output.is_file():
            raise ConfigError(
                f"{output} is a file. Name a folder, or a file that ends in {', '.join(_WRITABLE)}."
            )
        return output
    if not output.name.lower().endswith(_WRITABLE):
        raise ConfigError(
            f"Cannot write {output}. Name a folder, or a file that ends in {', '.join(_WRITABLE)}."
        )
    return output.with_name(f".{output.name}.propray")


def tag_corpus(
    source: Source,
    output: Path,
    model: Path,
    precision: str,
    backend: Backend,
    workers: Workers,
    max_rejected: float,
) -> dict[str, Any]:
    folder = work_folder(output)
    read_description(model)
    inputs = layout.files(source)
    if any(output.is_relative_to(path) for path in map(Path, source.path)):
        raise ConfigError(f"{output} is the input or lies inside it. Name another output.")
    marker = _claim(folder, output, content_digest(model))
    if precision == "auto":
        from propray.inference.precision import best_precision

        precision = marker.get("precision") or backend.call(best_precision)
    key = digest(source.model_dump(), listing_digest(inputs), precision)
    rejects = folder / "_rejected" / "rows.jsonl"
    spool = Spool(folder / "_spool")

    def outputs(shards: int) -> list[Path]:
        return [folder / f"part-{index:06}-{key[:8]}.parquet" for index in range(shards)]

    if marker.get("key") == key and "summary" in marker:
        if all(map(Path.exists, outputs(marker["shards"]) if folder == output else [output])):
            progress.note("Already tagged.")
            return {"output": str(output), **marker["summary"]}
    elif marker.get("key", key) != key:
        progress.note("The input or the precision has changed, so everything is tagged again.")

    if marker.get("key") != key or not spool.complete:
        write_json(folder / _MARKER, {**marker, "key": None})
        corpus = Corpus(source, rejects, max_rejected)
        with progress.bar("Reading", None, "rows") as update:
            spool.fill((corpus.file, record) for record in progress.counted(corpus, update))
        if not corpus.accepted:
            raise DataError(f"{source} holds no rows to tag.")
        marker = {"format": FORMAT, "model": marker["model"], "key": key, "precision": precision}
        marker["rejected"] = corpus.rejected
        write_json(folder / _MARKER, marker)

    pieces: list[SpooledRows] = spool.pieces()
    files = outputs(len(pieces))
    for stale in set(folder.glob("part-*.parquet")) - set(files):
        stale.unlink()
    job = TagJob(model, precision, columns=spool.columns())
    tag_shards(backend, job, list(map(Shard, pieces, files)), workers, "Tagging")

    summary: dict[str, Any] = {**summarise(files), "precision": precision, "rejected": marker["rejected"]}
    summary["rejected_file"] = str(rejects) if marker["rejected"] else None
    if folder != output:
        _join(files, output)
    write_json(folder / _MARKER, {**marker, "shards": len(files), "summary": summary})
    shutil.rmtree(spool.folder)
    for file in files if folder != output else ():
        file.unlink()
    return {"output": str(output), **summary}


def _claim(folder: Path, output: Path, model: str) -> dict[str, Any]:
    """The marker of this output, unless it holds the work of another model or of someone else."""
    occupied = output.is_file() or (
        output.is_dir() and any(not p.name.startswith(("_", ".")) for p in output.iterdir())
    )
    marker = read_json(folder / _MARKER) if (folder / _MARKER).exists() else {}
    if occupied and not marker:
        raise ConfigError(f"{output} exists and was not written by `propray tag`. Name another output.")
    if occupied and marker["model"] != model:
        raise ConfigError(f"{output} was tagged by another model. Name another output, or remove this one.")
    return marker if marker.get("model") == model else {"model": model}


def _join(files: Sequence[Path], output: Path) -> None:
    with committing(output) as draft:
        if output.suffix.lower() == ".parquet":
            with pq.ParquetWriter(draft, pq.read_schema(files[0])) as writer:
                for file in files:
                    writer.write_table(pq.read_table(file))
        else:
            jsonl.write(
                (record for file in files for record in from_table(pq.read_table(file))), draft, output
            )
