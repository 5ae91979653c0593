"""Finds the true cause when a file cannot be read as the format that it was taken for."""

import re

from propray.formats.files.compression import head
from propray.formats.rows import NOT_UTF8, option_hint
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.values import Format

_READABLE: dict[Format, tuple[bytes, str]] = {
    "parquet": (rb"PAR1[\x00-\x1f]", "a Parquet file"),
    "arrow": (rb"ARROW1\x00|\xff\xff\xff\xff", "an Arrow file"),
    "xlsx": (rb"PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/)", "an Excel workbook"),
    "tar": (rb".{257}ustar[\x00 ]", "a tar archive"),
}
_IS_UTF16 = "it is UTF-16, not UTF-8. Save the file as UTF-8."
_UNREADABLE = {
    rb"PK\x03\x04": "it is a zip archive. Unpack it, and name the folder.",
    rb"7z\xbc\xaf|Rar!\x1a|\x04\"M\x18|\xff\x06\x00\x00sNaPpY": "it is packed as 7z, RAR, LZ4 or Snappy. "
    "Unpack it, or compress it with gzip, bzip2, xz or zstd.",
    rb"\xd0\xcf\x11\xe0": "it is an old Office file, or has a password. Save it as xlsx or CSV.",
    rb"%PDF-\d": "it is a PDF. Extract its text first, for example with pdftotext.",
    rb"\xff\xfe|\xfe\xff": _IS_UTF16,
    rb"version https://git-lfs": "it is a Git LFS pointer, without the data. Run `git lfs pull`.",
    rb"(<\?xml[^>]*>\s*)?<mediawiki\b": "it is a MediaWiki dump. Convert it with WikiExtractor.",
}


def other_kind(start: bytes, format: Format | None) -> str | None:
    """Say what a file that starts with these bytes is, if it is known not to be of this format."""
    for kind, (magic, name) in _READABLE.items():
        if re.match(magic, start, re.DOTALL):
            return None if kind == format else f"it is {name}. To read it, {option_hint('format', kind)}."
    return next((cause for magic, cause in _UNREADABLE.items() if re.match(magic, start)), None)


def with_encoding_advice(message: str, source: Source) -> str:
    """Advise the option `encoding` in a message about bytes that are no text. Only a source has it."""
    if source.encoding:
        advice = f"the text is not {source.encoding}. Name another encoding, such as latin-1 or utf-8."
    else:
        advice = f"the text is not UTF-8. For a Western encoding, {option_hint('encoding', 'cp1252')}."
    is_utf16 = f"it is UTF-16. To read it, {option_hint('encoding', 'utf-16')}."
    return message.replace(NOT_UTF8, advice).replace(_IS_UTF16, is_utf16)


def cause_of_failure(path: AnyPath, format: Format, error: Exception) -> str:
    """Return the message for an error that a decoder raised while it read the file."""
    if getattr(error, "errno", None) or isinstance(error, NotImplementedError | OverflowError):
        return f"{path} cannot be read: {error}."
    if "requires too much memory" in str(error):
        return (
            f"{path} was compressed by `zstd --long`, with a window above the limit of 128 MB. "
            "Compress it again: zstd -dc --long=31 FILE | zstd -o NEW_FILE"
        )
    start = head(path)
    if cause := other_kind(start, format):
        return f"{path}: {cause}"
    if isinstance(error, UnicodeError):
        return f"{path}: {NOT_UTF8}"
    if start and format in _READABLE:
        magic, name = _READABLE[format]
        if not re.match(magic, start, re.DOTALL) and b"\0" not in start:
            return f"{path} is not {name}, and starts {start[:40]!r}. Name its format with --format."
        with path.open("rb") as file:
            if format != "tar" and file.read(4) != start[:4]:
                return f"{path} is {name} that was compressed as a whole. Decompress it."
    return f"{path} is cut off or damaged ({error}). Copy or download it again."
