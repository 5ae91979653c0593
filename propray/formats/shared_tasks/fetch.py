"""Downloads public corpora."""

import csv
import hashlib
import http.client
import io
import shutil
import tarfile
import tempfile
import urllib.request
from collections import Counter
from pathlib import Path

import pyarrow as pa

from propray import progress
from propray.errors import ConfigError, DataError, ProprayError
from propray.formats.files import parquet
from propray.formats.shared_tasks import ptc
from propray.records import merge_spans
from propray.text.hashing import stable_hash

PTC_URL = "https://zenodo.org/records/3952415/files/datasets-v2.tgz"
PTC_BYTES = 1_142_202
PTC_SHA256 = "fd2d2c358d42b2e326e7f6f148007b384f0a0ffac5ab6db21e3889313a8516bb"
PTC_CREDIT = (
    "The Propaganda Techniques Corpus is by Da San Martino, Barrón-Cedeño, Wachsmuth, Petrov and Nakov "
    "(SemEval-2020 Task 11). Cite their paper when you use it."
)

BANKING77_URL = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/"
    "57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
)
BANKING77_FILES = {
    "train.csv": (839_073, "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"),
    "test.csv": (239_961, "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"),
}
"""The size and the SHA-256 of each file."""
BANKING77_CREDIT = (
    "BANKING77 is by Casanueva, Temčinas, Gerz, Henderson and Vulić (2020), under CC BY 4.0. "
    "Cite their paper when you use it."
)
_FEW_ROWS_PER_CLASS = 5

OPENWEBTEXT_URL = "https://huggingface.co/datasets/Skylion007/openwebtext/resolve/main/plain_text"
OPENWEBTEXT_SHARDS = 80
OPENWEBTEXT_CREDIT = "OpenWebText is by Gokaslan and Cohen. Cite their corpus when you use it."
_ATTEMPTS = 4


def fetch_ptc(folder: Path, url: str = PTC_URL) -> None:
    """Unpack the Zenodo archive into `folder`, which appears only when it is whole.

    The archive has no dev labels, but its technique template lists the dev offsets, and those merged are
    the span gold. Both splits' span labels are added under the names that the later release gives them.
    """
    if (folder / "dev-task-si.labels").exists():
        return
    _check_folder_is_new(folder)
    archive = _download_pinned(url, "the PTC archive", PTC_BYTES, PTC_SHA256)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".fetch-") as scratch:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extractall(scratch, filter="data")
        unpacked = Path(scratch, "datasets")
        shutil.copy(unpacked / "train-task1-SI.labels", unpacked / "train-task-si.labels")
        lines = [
            f"{record.id}\t{span.start}\t{span.end}\n"
            for record in ptc.read_predictions(unpacked.absolute() / "dev-task-TC-template.out")
            for span in merge_spans(record.spans or ())
        ]
        (unpacked / "dev-task-si.labels").write_text("".join(lines), encoding="utf-8")
        unpacked.replace(folder)


def fetch_banking77(folder: Path, url: str = BANKING77_URL) -> None:
    """Write BANKING77 into `folder`, which appears only when it is whole.

    `full.csv` and `test.csv` are the published splits. `few.csv` has five training rows of each class, chosen
    by a hash, and `pool.csv` has the text of the others.
    """
    if all((folder / name).exists() for name in ("few.csv", "pool.csv", "full.csv", "test.csv")):
        return
    _check_folder_is_new(folder)
    published = {}
    for name, (size, sha256) in BANKING77_FILES.items():
        content = _download_pinned(f"{url.rstrip('/')}/{name}", f"BANKING77's {name}", size, sha256)
        _, *published[name] = csv.reader(io.StringIO(content.decode(), newline=""))
    few, pool, counts = [], [], Counter[str]()
    for text, label in sorted(published["train.csv"], key=lambda row: stable_hash(row[0], 0, "few")):
        counts[label] += 1
        if counts[label] <= _FEW_ROWS_PER_CLASS:
            few.append([text, label])
        else:
            pool.append([text])
    tables = {
        "few.csv": [["text", "label"], *few],
        "pool.csv": [["text"], *pool],
        "full.csv": [["text", "label"], *published["train.csv"]],
        "test.csv": [["text", "label"], *published["test.csv"]],
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".fetch-") as scratch:
        draft = Path(scratch, "banking77")
        draft.mkdir()
        for name, rows in tables.items():
            with (draft / name).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows)
        draft.replace(folder)


def fetch_openwebtext(folder: Path, shards: int, url: str = OPENWEBTEXT_URL) -> None:
    """Download the first `shards` Parquet shards from the Hugging Face Hub.

    Each shard appears only when it is whole, and a partial download resumes.
    """
    if not 1 <= shards <= OPENWEBTEXT_SHARDS:
        raise ConfigError(f"--shards is {shards}. OpenWebText has 1 to {OPENWEBTEXT_SHARDS}.")
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(shards):
        name = f"train-{number:05}-of-{OPENWEBTEXT_SHARDS:05}.parquet"
        if (folder / name).exists():
            continue
        draft = folder / f".{name}.part"
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _download(f"{url.rstrip('/')}/{name}", draft, f"Shard {number + 1} of {shards}")
                break
            except (OSError, ValueError, http.client.HTTPException) as error:
                if attempt == _ATTEMPTS:
                    raise ProprayError(
                        f"Cannot download {url}/{name}: {error}. Running again resumes; --url names a mirror."
                    ) from None
        draft.with_suffix(".etag").unlink(missing_ok=True)
        try:
            parquet.footer(draft)
        except (OSError, pa.ArrowException):
            draft.unlink()
            raise DataError(f"{url}/{name} is not a Parquet file, and was not kept. Check --url.") from None
        draft.replace(folder / name)


def _check_folder_is_new(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} already holds other files. Name a new folder with --output.")


def _download_pinned(url: str, title: str, size: int, sha256: str) -> bytes:
    """Return the content of a small file, which must have this size and hash."""
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(size + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ProprayError(
            f"Cannot download {url}: {error}. Try again, or name a mirror with --url."
        ) from None
    if hashlib.sha256(content).hexdigest() != sha256:
        raise DataError(
            f"{url} gave {len(content):,} bytes that are not {title} ({size:,} bytes, SHA-256 "
            f"{sha256}). It was cut off or has changed; nothing was kept. Try again."
        )
    return content


def _download(url: str, draft: Path, title: str) -> None:
    """Resume the download at the end of `draft`, or start again if the server's file has changed."""
    etag = draft.with_suffix(".etag")
    version = etag.read_text() if etag.exists() and draft.exists() else ""
    # The last byte is asked for again, since a range that starts past the end is an error.
    received = max(0, draft.stat().st_size - 1) if version else 0
    headers = {"Range": f"bytes={received}-", "If-Range": version} if received else {}
    with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=60) as response:
        received = received if response.status == 206 else 0
        total = None if response.length is None else received + response.length
        with draft.open("ab") as file, progress.bar(title, total and total // 10**6, "MB") as update:
            file.truncate(received)
            etag.write_text(response.headers.get("ETag", ""))
            while block := response.read(2**20):
                received += file.write(block)
                update(received // 10**6)
    if total is not None and received < total:
        raise ConnectionError(f"the connection broke after {received:,} of {total:,} bytes")
