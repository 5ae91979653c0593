"""Reads tar archives of text files, and archives of archives, as OpenWebText was first published."""

import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO

from propray import progress
from propray.errors import first_few
from propray.formats.files import texts
from propray.formats.files.compression import as_utf8, decompressed, opened, uncompressed_name
from propray.formats.rows import Row
from propray.paths import AnyPath
from propray.recipe.data import Source

_OPENWEBTEXT_SHARD = re.compile(r"urlsf_subset\d+-\d+_data")


def matches(name: str) -> bool:
    """Return whether `name` is a tar file's. OpenWebText's inner shards are tar files without the suffix."""
    inner_name = uncompressed_name(name)
    return inner_name.endswith(".tar") or _OPENWEBTEXT_SHARD.fullmatch(inner_name) is not None


def read(path: AnyPath, source: Source) -> Iterator[Row]:
    """Yield one row per `.txt` member, whose name is its id. Nothing is unpacked to disk."""
    unread = Counter[str]()
    with opened(path) as file:
        for number, (name, member) in enumerate(_text_members(file, unread, nested=False), 1):
            text, problem = texts.decode(as_utf8(member, source.encoding))
            if "\n" in text.strip() and texts.container_reader(text.encode(), source):
                problem = "it holds many documents. Unpack the archive, and name the folder."
            if problem:
                yield Row(path, number, problem=f"{name}: {problem}")
            else:
                yield Row(path, number, {source.id_column: name[:-4], source.text_column: text})
    if unread:
        kinds = first_few([f"{count:,} {kind}" for kind, count in unread.most_common()])
        progress.warn(
            f"{path}: only .txt members are read, which leaves out {kinds}. Unpack it to read those."
        )


def _text_members(file: IO[bytes], unread: Counter[str], *, nested: bool) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield each `.txt` member with its name, and count the other files in `unread` by their suffix."""
    with tarfile.open(fileobj=file, mode="r|", errors="replace") as archive:
        while member := archive.next():
            # tarfile keeps every header that it has seen.
            archive.members.clear()  # type: ignore[attr-defined]
            name = PurePosixPath(member.name)
            content = member.isfile() and not name.name.startswith(".") and archive.extractfile(member)
            if content and name.suffix.lower() == ".txt":
                yield str(name), content
            elif content and matches(name.name) and not nested:
                yield from _text_members(decompressed(content), unread, nested=True)
            elif content:
                unread[name.suffix or "without a suffix"] += 1
        # tarfile accepts an archive that is cut off between members. A whole one ends in two zero blocks.
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("the archive has no end")
    # Read to the end so that the compression's checksum, which comes last, is verified.
    while file.read(2**20):
        pass
