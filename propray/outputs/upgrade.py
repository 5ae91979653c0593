"""Gives the outputs of releases 700684b and c9ca9cc their manifests. No other module knows their layouts.

Both wrote format 1. A run listed its files in `_written.json`, or in 700684b nowhere. `tag` kept a marker,
which had a `summary` once it was whole. A filtered folder held all its rows in `_tagged/`, and a file in its
hidden folder. A page held a digest of itself, or in 700684b none.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

from propray import paths
from propray.outputs.manifest import ANY_CONTENT, MANIFEST, SHARD, Kind, Manifest, State, hidden_folder
from propray.paths import AnyPath
from propray.store import contents
from propray.store.files import for_each, read_json

_RECORD, _FILE_STATE, _ALL_ROWS, _SPOOL = "_written.json", "_view.json", "_tagged", "_spool"
_REPORTS = ("report.html", "report.csv")
_RECIPE_HEADER = b"# Resolved by `propray run`, which rewrites this file."
_IN_RUN_FOLDERS = re.compile(
    r"(model|chain)/(members/.+|encoder/[^/]+|propray\.json|README\.md|head\.safetensors|terms\.\w+)"
    r"|predictions/([^/]+\.|gold/)(dev|test)\.parquet"
)
_PARTITION = re.compile(r"[^|]+=[^|]*/")
_GENERATOR_TAG = b'<meta name="generator" content="propray">'
_DIGEST_TAG = re.compile(rb'<meta name="digest" content="(\w+)">')


def folder_manifest(folder: AnyPath, marker: dict[str, Any]) -> Manifest | None:
    """Return the manifest of a folder with this marker of format 1, or with none."""
    if "bundles" in marker:
        return _of_tagged_shards(marker)
    inner = folder / _ALL_ROWS / MANIFEST
    all_rows = read_json(inner) if inner.is_file() else {}
    if marker or all_rows:
        files = dict.fromkeys(sorted(filter(SHARD.fullmatch, paths.names(folder))), ANY_CONTENT)
        return _of_kept_rows(marker, all_rows, files)
    if (folder / _RECORD).is_file():
        return Manifest(Kind.FILES, State.FINISHED, files=_recorded_files(folder, folder))
    files = dict.fromkeys(_unrecorded_files(folder), ANY_CONTENT)
    return Manifest(Kind.FILES, State.FINISHED, files=files) if files else None


def file_manifest(file: AnyPath, marker: dict[str, Any]) -> Manifest | None:
    """Return the manifest of a file whose hidden folder has this marker of format 1, or none."""
    home = hidden_folder(file)
    files = _recorded_files(file.parent, home) if (home / _RECORD).is_file() else {}
    if (home / _FILE_STATE).is_file():
        return _of_kept_rows(read_json(home / _FILE_STATE), marker, files)
    if marker:
        # 700684b kept no record of the file, but saved its marker after writing it.
        is_own = "predictions" not in marker and file.is_file()
        if is_own and paths.age(home / MANIFEST) - paths.age(file) < 1:
            files = {file.name: contents.whole(file)}
        return _of_kept_rows({**marker, "summary": {}} if files else {}, marker, files)
    if file.suffix.lower() == ".html" and file.is_file():
        files = _page_files(file)
    return Manifest(Kind.FILES, State.FINISHED, files=files) if files else None


def all_rows_folder(output: AnyPath, is_file: bool) -> AnyPath | None:
    """Return the folder in which an old filtered folder, or an old file, has all its tagged rows."""
    folder = hidden_folder(output) if is_file else output / _ALL_ROWS
    is_old = (folder / MANIFEST).is_file() and "bundles" in read_json(folder / MANIFEST)
    return folder if is_old and any(map(SHARD.fullmatch, paths.names(folder))) else None


def move_all_rows(output: AnyPath, is_file: bool, scores: AnyPath) -> None:
    """Make those rows the `scores` of the output, whose texts the next tagging then drops."""
    if folder := all_rows_folder(output, is_file):
        if not (scores / MANIFEST).is_file():
            replace(_of_tagged_shards(read_json(folder / MANIFEST)), kind=Kind.SCORES).save(scores)
        shards = filter(SHARD.fullmatch, paths.names(folder))
        for_each(lambda name: paths.move(folder / name, scores / name), shards)
        if not is_file:
            paths.remove_tree(folder)


def remove_leftovers(home: AnyPath, kind: Kind, is_file: bool) -> None:
    """Remove what an old output kept beside its marker, once that folder has a manifest in its place."""
    for name in paths.names(home):
        if (is_file and SHARD.fullmatch(name)) or name in (_RECORD, _FILE_STATE, "_totals.json"):
            (home / name).unlink(missing_ok=True)
    if kind != Kind.FILES:
        paths.remove_tree(home / _SPOOL)
    if kind == Kind.KEPT:
        paths.remove_tree(home / _ALL_ROWS)


def has_totals_in_schema(footer: dict[bytes, bytes]) -> bool:
    """Return whether a shard may have its totals in its Arrow schema, where the filters then put them."""
    return footer.get(b"propray.format") == b"1"


def _of_tagged_shards(marker: dict[str, Any]) -> Manifest:
    """Each bundle of input files becomes one range, whose shards keep their names."""
    ranges: list[dict[str, Any]] = [
        {
            "name": bundle["name"],
            "files": bundle["files"],
            "samples": bundle.get("samples", []),
            "expected_rows": sum(bundle["rows"]),
            "shards": {
                start: f"part-{bundle['name']}-{index:06}.parquet"
                for index, start in enumerate([0, *accumulate(bundle["rows"])][:-1])
            },
            # Folders such as source=web/ gave no columns then, so the files below them are read again.
            "row_counts": None if any(map(_PARTITION.match, bundle["files"])) else bundle["tally"] or None,
            "columns": bundle["columns"],
        }
        for bundle in marker["bundles"]
    ]
    job = {name: marker[name] for name in ("model", "precision", "settings")}
    job |= {name: marker.get(name, {}) for name in ("predictions", "summary")} | {"ranges": ranges}
    files = {name: ANY_CONTENT for one in ranges for name in one["shards"].values()}
    return Manifest(Kind.TAGGED, _state_of(marker), marker["input"], job, files)


def _of_kept_rows(marker: dict[str, Any], all_rows: dict[str, Any], files: dict[str, str]) -> Manifest:
    """The cut was stored only as a digest, so it matches none that is asked for now."""
    origin, summary = {**all_rows, **marker}, all_rows.get("summary")
    job = {"model": origin["model"], "source": marker.get("source")}
    job["predictions"] = all_rows.get("predictions", {})
    if summary and "summary" in marker:
        kept = marker["summary"].get("kept", summary["rows"])
        counts = {"rows": kept, "labels": {}, "spans": 0, "marked": 0.0} if kept < summary["rows"] else {}
        job["summary"] = summary | counts
    return Manifest(Kind.KEPT, _state_of(marker), origin["input"], job, files)


def _state_of(marker: dict[str, Any]) -> State:
    return State.FINISHED if "summary" in marker else State.WRITING


def _recorded_files(folder: AnyPath, home: AnyPath) -> dict[str, str]:
    """A kill may have left a file with several digests, of which it has one."""
    files = {}
    for name, digests in read_json(home / _RECORD).items():
        now = contents.whole(folder / name) if len(digests) > 1 and (folder / name).is_file() else None
        files[name] = now if now and (now in digests or ANY_CONTENT in digests) else digests[-1]
    return files


def _unrecorded_files(folder: AnyPath) -> Iterator[str]:
    recipe, sweep = folder / "recipe.yaml", folder / "sweep.json"
    if (folder / "evidence.json").is_file():
        yield from _REPORTS
    if sweep.is_file() and sweep.read_bytes().startswith(b'{\n  "format": '):
        yield from (sweep.name, *_REPORTS)
    if recipe.is_file() and recipe.read_bytes().startswith(_RECIPE_HEADER):
        yield from (recipe.name, "result.json", "evidence.json", *_REPORTS)
        files = (
            entry.path for name in ("model", "chain", "predictions") for entry in paths.listing(folder / name)
        )
        yield from filter(_IN_RUN_FOLDERS.fullmatch, (str(paths.relative(file, folder)) for file in files))


def _page_files(file: AnyPath) -> dict[str, str]:
    page = file.read_bytes()
    if _GENERATOR_TAG not in page[:500]:
        return {}
    tag = _DIGEST_TAG.search(page)
    is_intact = not tag or hashlib.sha256(_DIGEST_TAG.sub(b"", page, 1)).hexdigest()[:20] == tag[1].decode()
    return {file.name: contents.whole(file) if is_intact else "edited"}
