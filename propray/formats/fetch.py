"""Downloads public corpora."""

import hashlib
import http.client
import io
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import pyarrow as pa

from propray import progress
from propray.errors import ConfigError, DataError, ProprayError
from propray.formats import parquet, ptc
from propray.records import merge_spans

PTC_URL = "https://zenodo.org/records/3952415/files/datasets-v2.tgz"
PTC_BYTES = 1_142_202
PTC_SHA256 = "fd2d2c358d42b2e326e7f6f148007b384f0a0ffac5ab6db21e3889313a8516bb"
PTC_CREDIT = (
    "The Propaganda Techniques Corpus is by Da San Martino, Barrón-Cedeño, Wachsmuth, Petrov and Nakov "
    "(SemEval-2020 Task 11). Cite their paper when you use it."
)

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
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ConfigError(f"{folder} already holds other files. Name a new folder with --output.")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            archive = response.read(PTC_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ProprayError(
            f"Cannot download {url}: {error}. Try again, or name a mirror with --url."
        ) from None
    if hashlib.sha256(archive).hexdigest() != PTC_SHA256:
        raise DataError(
            f"{url} gave {len(archive):,} bytes that are not the PTC archive ({PTC_BYTES:,} bytes, SHA-256 "
            f"{PTC_SHA256}). It was cut off or has changed; nothing was kept. Try again."
        )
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
