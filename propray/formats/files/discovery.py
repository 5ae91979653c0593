"""Works out which files a source names, and in which format each is."""

import fnmatch
import os
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from propray import paths
from propray.errors import DataError
from propray.formats.annotations import brat, conll
from propray.formats.annotations.conll_lines import PLAIN_TAG
from propray.formats.files import archives, hub, texts
from propray.formats.files.causes import other_kind
from propray.formats.files.compression import head, uncompressed_name
from propray.formats.files.dumps import DUMP_NAME
from propray.formats.files.headers import LINES_ABOVE_HEADER
from propray.formats.files.unread_files import unreachable, warn_of_unread
from propray.formats.rows import MAX_ROW_BYTES
from propray.formats.shared_tasks import splits
from propray.outputs.reading import require_all_arrived, require_finished, require_finished_shards
from propray.paths import AnyPath, Entry
from propray.recipe.data import Source
from propray.recipe.values import Format

_SUFFIXES: dict[str, Format] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".xlsx": "xlsx",
    ".ann": "brat",
    ".csv": "csv",
    ".tsv": "csv",
    **dict.fromkeys((".conll", ".conllu", ".iob", ".iob2", ".bio", ".bilou"), "conll"),
    ".txt": "text",
    ".wet": "text",
    ".tar": "tar",
}
_COMPRESSIBLE = ("jsonl", "csv", "conll", "text")
# These name a row layout, not a file type. The layout is detected from the rows themselves.
_DIALECTS = ("json", "label-studio", "doccano", "prodigy")
_ARROW_METADATA_FILES = ("state.json", "dataset_info.json")
_METADATA_FILES = {"arrow": _ARROW_METADATA_FILES, "brat": ("annotation.conf", "visual.conf", "tools.conf")}
_FORMAT_HINT = (
    "If the data is jsonl, csv, conll, lines (a text per line) or text (a document per file), name that with "
    "--format, or format beside the path in a recipe. "
    "Save anything else, such as YAML or XML, as one of those."
)
_HIDDEN = re.compile(r"(^|/)[._]")
_KEPT_BY_PROGRAMS = re.compile(r"/\._[^/]*$|/(_tagged|_staging|_rejected|\.[^/]*propray)/")
"""The ._NAME that macOS leaves beside each file that it copies, and propray's own folders."""
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True, slots=True)
class Part:
    """The unit that one call of a reader reads: a file, a shared task's split or a `datasets` shard."""

    path: str
    format: Format
    name: str
    """The prefix of the ids generated for rows that have none."""
    size: int
    version: str
    shard: int = 0
    """The shard's index, if the part belongs to a `datasets` data set."""

    @property
    def signature(self) -> str:
        """Return a string that changes with the part's rows or their ids, without reading the part."""
        return f"{self.name}|{self.format}|{self.size}|{self.version}"


def format_of(name: str) -> Format | None:
    """Return the format that a file name's suffix implies, or None."""
    if archives.matches(name):
        return "tar"
    inner_name = uncompressed_name(name)
    format = "text" if DUMP_NAME.fullmatch(inner_name) else _SUFFIXES.get(PurePath(inner_name).suffix)
    return format if format in _COMPRESSIBLE or inner_name == name.lower() else None


def parts(source: Source) -> list[Part]:
    """List the source's parts in the order of its paths, and by name within a folder.

    A file that is named twice is listed once. Shards of `datasets` data sets come last. A warning names
    the files in a folder that are left out.
    """
    dataset_names = [
        name for name in source.path if name.startswith(hub.SCHEME) or source.format == "datasets"
    ]
    expanded = [_expand(paths.to_path(name), source) for name in source.path if name not in dataset_names]
    for _, found in expanded:
        require_finished_shards(file.path for file, _ in found)
    # Names start below the folder that all paths share, so a file keeps its name when others join it.
    common_prefix = os.path.commonprefix([str(root).removesuffix("/") + "/" for root, _ in expanded])  # noqa: RUF071
    start = common_prefix.rfind("/") + 1
    files = {
        str(file.path): Part(str(file.path), format, str(file.path)[start:] or file.path.name, *file[1:])
        for _, files in expanded
        for file, format in files
    }
    return [
        *files.values(),
        *(
            Part(name, "datasets", f"{name.rstrip('/').rpartition('/')[2]}/{source.split}-{n}", *shard, n)
            for name in dataset_names
            for n, shard in enumerate(hub.shards(name, source))
        ),
    ]


def reaches(source: Source, path: AnyPath) -> bool:
    """Return whether the source names `path`: directly, through a folder or through a pattern."""
    source_paths = [paths.to_path(name) for name in source.path if not name.startswith(hub.SCHEME)]
    return any(
        path == source_path
        or paths.relative(path, source_path)
        or _matches_glob(str(path).split("/"), str(source_path).split("/"))
        for source_path in source_paths
    )


def _expand(path: AnyPath, source: Source) -> tuple[AnyPath, list[tuple[Entry, Format]]]:
    """Return the folder that a file, folder or pattern starts from, and its files with their formats."""
    requested, is_file = source.format, path.is_file()
    if requested in _DIALECTS:
        requested = None if format_of(path.name) in ("csv", "xlsx") else "jsonl"
    if not is_file and (path / "dataset_dict.json").is_file():
        path = path / source.split
    if not is_file and not path.is_dir():
        return _expand_pattern(path, source, requested)
    if task := splits.format_of(path, source, requested):
        whole, used = splits.files(path, task)
        if not is_file:
            require_all_arrived(listed := paths.listing(path))
            unread = sorted({file.path for file in listed} - used, key=str)
            warn_of_unread(path, _visible(unread, path), "They are not part of this split.")
        return path.parent, [(whole, task)]
    if not is_file:
        return path, _files_in(path, path, [], source, requested)
    format = requested or _format_by_content(path, source)
    if format == "brat":
        return path.parent, _brat_files([paths.entry(file) for file in brat.files(path.with_suffix(".ann"))])
    if format is None:
        cause = other_kind(head(path, encoding=source.encoding), None)
        unknown = f"the name does not end in {', '.join(_SUFFIXES)} or .labels. {_FORMAT_HINT}"
        raise DataError(f"{path}: {cause or unknown}")
    return path.parent, [(paths.entry(path), format)]


def _format_by_content(path: AnyPath, source: Source) -> Format | None:
    """Return the file's format. Where its name allows several layouts, its start decides."""
    by_name = format_of(path.name)
    if by_name not in (None, "text", "csv"):
        return by_name
    if source.text_column.isdecimal():
        return "csv"
    if by_name != "csv" and texts.container_reader(head(path, MAX_ROW_BYTES, source.encoding), source):
        return "text"
    start = head(path, encoding=source.encoding)
    has_header = by_name == "csv" and _header_names(start, source.text_column)
    if has_header and uncompressed_name(path.name).endswith(".csv"):
        return "csv"
    return "conll" if conll.matches(start, tags_come_last=has_header) else by_name


def _header_names(start: bytes, column: str) -> bool:
    """Return whether a table's header names the column. Beside or below a tag, the same word is a token."""
    for line in start.decode("utf-8-sig", "replace").splitlines()[:LINES_ABOVE_HEADER]:
        cells = [cell.strip('" ') for cell in re.split("[,;\t|]", line)]
        if any(map(PLAIN_TAG.fullmatch, cells)):
            break
        if column.lower() in map(str.lower, cells):
            return True
    return False


def _expand_pattern(
    pattern: AnyPath, source: Source, requested: Format | None
) -> tuple[AnyPath, list[tuple[Entry, Format]]]:
    root = pattern
    while _WILDCARD.search(str(root)) and root != root.parent and not root.is_dir():
        root = root.parent
    if root == pattern:
        raise _nothing_at(pattern, "does not exist")
    return root, _files_in(pattern, root, (paths.relative(pattern, root) or "").split("/"), source, requested)


def _nothing_at(path: AnyPath, problem: str) -> DataError:
    return DataError(
        f"{path} {problem}. A path in a recipe is relative to that file, and one on the command line to the "
        "current folder."
    )


def _matches_glob(names: Sequence[str], steps: Sequence[str]) -> bool:
    """Return whether a path's components match a pattern's.

    `**` stands for any number of folders, and a pattern that names a folder matches everything in it.
    """
    if not steps or not names:
        return not steps
    if steps[0] == "**":
        return _matches_glob(names, steps[1:]) or _matches_glob(names[1:], steps)
    return fnmatch.fnmatchcase(names[0], steps[0]) and _matches_glob(names[1:], steps[1:])


def _visible(files: Iterable[AnyPath], folder: AnyPath) -> list[AnyPath]:
    return [file for file in files if not _HIDDEN.search(str(paths.relative(file, folder)))]


def _files_in(
    path: AnyPath, root: AnyPath, steps: Sequence[str], source: Source, requested: Format | None
) -> list[tuple[Entry, Format]]:
    """Return the files to read among those below `root` that match a pattern's steps, and name the others."""

    def is_meant(file: AnyPath) -> bool:
        return not steps or _matches_glob(str(paths.relative(file, root)).split("/"), steps)

    require_all_arrived(listed := paths.listing(root))
    broken = _visible(filter(is_meant, unreachable(root, listed)), root)
    warn_of_unread(
        root, broken, "Each is a broken link, no regular file, or a folder that may not be opened."
    )
    visible: list[Entry] = []
    hidden: list[Entry] = []
    for file in listed:
        if is_meant(file.path):
            (visible if _visible([file.path], root) else hidden).append(file)
    if not visible:
        require_finished(root)
    if steps and not visible:
        raise _nothing_at(path, "matches no file")
    chosen = _files_of_one_format(path, visible, source, requested)
    format = chosen[0][1]
    used = {file.path for file, _ in chosen}
    used |= {file.path.with_suffix(".txt") for file, format in chosen if format == "brat"}
    unread = [
        file.path
        for file in visible
        if file.path not in used and file.path.name not in _METADATA_FILES.get(format, ())
    ]
    warn_of_unread(
        root, unread, f"The files here are read as {format}. Name others by a pattern, with --format."
    )
    copies = [file.path for file, _ in chosen if _is_compressed_copy(file.path, used)]
    warn_of_unread(root, copies, "The uncompressed file of the same name is read instead.")
    like_data = [
        file.path
        for file in hidden
        if format_of(file.path.name) == format_of(chosen[0][0].path.name)
        and not _KEPT_BY_PROGRAMS.search(str(file.path))
    ]
    warn_of_unread(root, like_data, "Names that start with . or _ are passed over.")
    used.difference_update(copies)
    return [(file, format) for file, format in chosen if file.path in used]


def _is_compressed_copy(file: AnyPath, files: Container[AnyPath]) -> bool:
    """Return whether the file is a compressed text whose original is among `files`."""
    is_compressed = uncompressed_name(file.name) != file.name.lower()
    return is_compressed and format_of(file.name) == "text" and file.with_suffix("") in files


def _files_of_one_format(
    path: AnyPath, files: list[Entry], source: Source, requested: Format | None
) -> list[tuple[Entry, Format]]:
    files = [file for file in files if file.path.name not in _ARROW_METADATA_FILES]
    if requested in (None, "brat") and (annotated := _brat_files(files)):
        return annotated
    recognised = [(file, format) for file in files if (format := format_of(file.path.name))]
    if requested:
        by_name = "text" if requested == "lines" else requested
        files = [file for file, format in recognised if format == by_name] or files
        recognised = [(file, requested) for file in files]
    elif any(format != "text" for _, format in recognised):
        # Beside data of another format, only a .txt file makes it unclear which is meant.
        recognised = [
            pair for pair in recognised if pair[1] != "text" or pair[0].path.suffix.lower() == ".txt"
        ]
    if not recognised:
        # Mail and news archives, such as 20 Newsgroups, number their messages.
        recognised = [(file, "text") for file in files if file.path.name.isdecimal()]
    if not recognised:
        raise DataError(f"{path} holds no file that ends in {', '.join(_SUFFIXES)}. {_FORMAT_HINT}")
    examples = {format: file.path.name for file, format in recognised}
    if len(examples) > 1:
        raise DataError(f"{path} mixes formats: {', '.join(examples.values())}. {_FORMAT_HINT}")
    format = requested or _format_by_content(recognised[0][0].path, source) or recognised[0][1]
    return [(file, format) for file, _ in recognised]


def _brat_files(files: list[Entry]) -> list[tuple[Entry, Format]]:
    """Return the brat annotation files, then the texts without one. Return [] if there are no annotations.

    An annotation file's size and version include those of its text.
    """
    text_files = {file.path: file for file in files if file.path.suffix == ".txt"}
    annotated: list[tuple[Entry, Format]] = []
    for file in (file for file in files if file.path.suffix == ".ann"):
        text_path = file.path.with_suffix(".txt")
        text = text_files.pop(text_path, None) or paths.entry(brat.files(file.path)[1])
        annotated.append((Entry(file.path, file.size + text.size, file.version + text.version), "brat"))
    if not annotated:
        return []
    return [*annotated, *((text, "text") for text in text_files.values())]
