"""Handles files and folders in the same way on disk and in S3."""

import ctypes
import errno
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple

from propray.errors import ConfigError, failed_write
from propray.paths.s3 import S3Path

AnyPath = Path | S3Path


class Entry(NamedTuple):
    """A file with its size in bytes and its version."""

    path: AnyPath
    size: int
    version: str
    """A string that changes when the file is written to."""


def to_path(name: str | os.PathLike[str] | S3Path) -> AnyPath:
    """Return the absolute path or the `s3://` object that `name` stands for."""
    if isinstance(name, S3Path):
        return name
    name = os.fspath(name)
    scheme, is_url, rest = name.partition("://")
    if not is_url:
        return Path(os.path.normpath(Path(name).absolute()))
    bucket, _, key = rest.partition("/")
    if scheme != "s3" or not bucket:
        raise ConfigError(f"{name} is neither a path nor s3://BUCKET/KEY. Download it and give its path.")
    return S3Path(bucket, key.strip("/"))


def relative(path: AnyPath, folder: AnyPath) -> str | None:
    """Return the path relative to `folder`, or None if it is not below it."""
    prefix = str(folder).removesuffix("/") + "/"
    return str(path).removeprefix(prefix) if str(path).startswith(prefix) else None


def entry(file: AnyPath) -> Entry:
    """Look up the file's size and version."""
    if isinstance(file, S3Path):
        head = file.head()
        return Entry(file, head["ContentLength"], head["ETag"])
    status = file.stat()
    return Entry(file, status.st_size, str(status.st_mtime_ns))


def age(file: AnyPath) -> float:
    """Return the seconds since the file was written. S3 uses the server's clock, which all machines share."""
    if isinstance(file, Path):
        return time.time() - file.stat().st_mtime
    head = file.head()
    now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
    return max(0, (now - head["LastModified"]).total_seconds())


def check_bucket(*places: AnyPath) -> None:
    """Raise an error for a missing bucket, which a request about one object would not reveal."""
    for place in places:
        place.is_dir()


def listing(folder: AnyPath) -> list[Entry]:
    """List every file below the folder, sorted by path. In S3 this takes a request per thousand files."""
    if isinstance(folder, S3Path):
        objects = folder.objects(deep=True)
        entries = [Entry(S3Path(folder.bucket, info["Key"]), info["Size"], info["ETag"]) for info in objects]
    else:
        entries = []
        for path in _walk_files(folder, ()):
            # Another job may be removing files.
            with suppress(FileNotFoundError):
                entries.append(entry(path))
    return sorted(entries, key=lambda file: str(file.path))


def _walk_files(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield every file below the folder. Links to folders are followed, unless they lead back up."""
    real = folder.resolve()
    if (
        folder.is_dir()
        and os.access(folder, os.R_OK)
        and not any(ancestor.is_relative_to(real) for ancestor in ancestors)
    ):
        for path in folder.iterdir():
            if path.is_file():
                yield path
            elif path.is_dir():
                yield from _walk_files(path, (*ancestors, real))


def names(folder: AnyPath) -> set[str]:
    """Return the names of the files directly in the folder, which need not exist."""
    if isinstance(folder, S3Path):
        return {item["Key"].rpartition("/")[2] for item in folder.objects(deep=False)}
    return {file.name for file in os.scandir(folder) if file.is_file()} if folder.is_dir() else set()


def remove_tree(folder: AnyPath) -> None:
    if isinstance(folder, S3Path):
        folder.remove_tree()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def remove_if_empty(folder: AnyPath) -> None:
    """Remove a folder that holds nothing. S3 has no such folders."""
    if isinstance(folder, Path):
        with suppress(OSError):
            folder.rmdir()


def copy(source: AnyPath, target: AnyPath) -> None:
    """Copy a file, so that `target` is replaced in one step. An object in S3 can only be copied to S3."""
    if isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            shutil.copy2(str(source), draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    elif isinstance(source, Path):
        target.upload(source)
    else:
        original = {"Bucket": source.bucket, "Key": source.key}
        target.request(lambda s3: s3.copy(original, target.bucket, target.key))


def move(source: AnyPath, target: AnyPath) -> None:
    """Move a file, or within one disk a folder, so that `target` is replaced in one step."""
    if isinstance(source, Path) and isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            source.replace(target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    copy(source, target)
    source.unlink()


def exchange(first: Path, second: Path) -> bool:
    """Swap two absolute paths in one step, and return whether that worked. Few network mounts can do it."""
    libc, swapping = ctypes.CDLL(None), 2
    # Linux and macOS have the same call under two names.
    rename = getattr(libc, "renameat2", None) or getattr(libc, "renameatx_np", None)
    return rename is not None and rename(0, bytes(first), 0, bytes(second), swapping) == 0


def resolved(path: AnyPath) -> AnyPath:
    """Return the path with every link in it followed."""
    return Path(os.path.realpath(path)) if isinstance(path, Path) else path


def copy_tree(source: AnyPath, target: AnyPath) -> None:
    """Make `target` equal `source`, a whole file at a time, so that two drivers can do so at once."""
    with local_copy(source) as folder:
        # Deepest first, so that a model's description arrives after its weights.
        files = sorted(filter(Path.is_file, folder.rglob("*")), key=lambda file: (-len(file.parts), file))
        names = [file.relative_to(folder).as_posix() for file in files]
        for name in names:
            copy(folder / name, target / name)
    for existing in listing(target):
        if relative(existing.path, target) not in names and existing.path.suffix != ".tmp":
            existing.path.unlink(missing_ok=True)


@contextmanager
def local_copy(path: AnyPath) -> Iterator[Path]:
    """Yield a local path: `path` itself, or for S3 a copy that lasts for the block.

    Memory maps of the copy stay valid after the block.
    """
    if isinstance(path, Path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        copy = Path(scratch, path.name or path.bucket)
        for file in [path] if path.is_file() else [item.path for item in listing(path)]:
            target = Path(os.path.normpath(copy / (relative(file, path) or "")))
            if not target.is_relative_to(copy):
                raise ConfigError(f"{file} has `..` in its name and cannot be copied. Rename it.")
            target.parent.mkdir(parents=True, exist_ok=True)
            with file.open("rb") as reader, target.open("wb") as writer:
                shutil.copyfileobj(reader, writer, 2**20)
        yield copy


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "propray")


def cached_local_copy(folder: S3Path) -> Path:
    """Return a cached copy of the folder on disk, made once per machine and version.

    It is a cache, not a temporary copy, because its users may be killed before they can tidy up.
    """
    files = listing(folder)
    if not files:
        raise FileNotFoundError(f"{folder} holds no files")
    version = hashlib.sha256(repr(files).encode()).hexdigest()[:20]
    copy = cache_folder() / version
    if not copy.is_dir():
        copy.parent.mkdir(parents=True, exist_ok=True)
        with local_copy(folder) as fresh, tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
            draft = Path(shutil.move(fresh, scratch))
            # Another worker may have been faster.
            with suppress(OSError):
                draft.rename(copy)
    return copy


@contextmanager
def writable_folder(folder: AnyPath) -> Iterator[Path]:
    """Yield a folder on disk to write to, whose files are in `folder` once the block has succeeded."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield folder
        except Exception as error:
            if message := failed_write(error, folder):
                raise message from error
            raise
        return
    with tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        yield Path(scratch)
        copy_tree(Path(scratch), folder)
