"""Downloads public corpora."""

import hashlib
import http.client
import io
import shutil
import tarfile
import tempfile
import urllib.request
from pathlib import Path

from propray.errors import ConfigError, DataError, ProprayError
from propray.formats import ptc
from propray.records import merge_spans

PTC_URL = "https://zenodo.org/records/3952415/files/datasets-v2.tgz"
PTC_BYTES = 1_142_202
PTC_SHA256 = "fd2d2c358d42b2e326e7f6f148007b384f0a0ffac5ab6db21e3889313a8516bb"
PTC_CREDIT = (
    "The Propaganda Techniques Corpus is by Da San Martino, Barrón-Cedeño, Wachsmuth, Petrov and Nakov "
    "(SemEval-2020 Task 11). Cite their paper when you use it."
)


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
            for record in ptc.read_predictions(unpacked / "dev-task-TC-template.out")
            for span in merge_spans(record.spans or ())
        ]
        (unpacked / "dev-task-si.labels").write_text("".join(lines), encoding="utf-8")
        unpacked.replace(folder)
