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

from propray import paths
from propray.errors import ConfigError, DataError, ProprayError
from propray.formats.files import parquet
from propray.formats.shared_tasks import ptc
from propray.outputs.manifest import hidden_folder
from propray.outputs.new import new_output
from propray.paths import AnyPath
from propray.records import merge_spans
from propray.store.files import atomic_write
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

OPENWEBTEXT = "Skylion007/openwebtext"
OPENWEBTEXT_SHARDS = 80
OPENWEBTEXT_CREDIT = "OpenWebText is by Gokaslan and Cohen. Cite their corpus when you use it."


def fetch_ptc(folder: Path, url: str = PTC_URL) -> None:
    """Unpack the Zenodo archive into `folder`, which appears only when it is whole.

    The archive has no dev labels, but its technique template lists the dev offsets, and those merged are
    the span gold. Both splits' span labels are added under the names that the later release gives them.
    """
    if (folder / "dev-task-si.labels").exists():
        return
    with new_output(folder) as draft, tempfile.TemporaryDirectory(prefix="propray-") as scratch:
        archive = _download_pinned(url, "the PTC archive", PTC_BYTES, PTC_SHA256)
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
        paths.copy_tree(unpacked, draft)


def fetch_banking77(folder: Path, url: str = BANKING77_URL) -> None:
    """Write BANKING77 into `folder`, which appears only when it is whole.

    `full.csv` and `test.csv` are the published splits. `few.csv` has five training rows of each class, chosen
    by a hash, and `pool.csv` has the text of the others.
    """
    if all((folder / name).exists() for name in ("few.csv", "pool.csv", "full.csv", "test.csv")):
        return
    with new_output(folder) as draft, paths.writable_folder(draft) as written:
        for name, rows in _banking77_tables(url).items():
            with (written / name).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows(rows)


def _banking77_tables(url: str) -> dict[str, list[list[str]]]:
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
    return {
        "few.csv": [["text", "label"], *few],
        "pool.csv": [["text"], *pool],
        "full.csv": [["text", "label"], *published["train.csv"]],
        "test.csv": [["text", "label"], *published["test.csv"]],
    }


def fetch_openwebtext(folder: Path, shards: int, url: str | None = None) -> None:
    """Download the first `shards` Parquet shards from the Hugging Face Hub, or from the folder at `url`.

    Each shard appears only when it is whole.
    """
    if not 1 <= shards <= OPENWEBTEXT_SHARDS:
        raise ConfigError(f"--shards is {shards}. OpenWebText has 1 to {OPENWEBTEXT_SHARDS}.")
    names = (f"train-{number:05}-of-{OPENWEBTEXT_SHARDS:05}.parquet" for number in range(shards))
    for file in (folder / name for name in names if not (folder / name).exists()):
        with new_output(file) as draft:
            downloaded = _download_shard(file.name, url, hidden_folder(file) / "download")
            try:
                parquet.footer(downloaded)
                paths.move(downloaded, draft)
            except pa.ArrowException:
                raise DataError(f"The download of {file.name} is not a Parquet file. Check --url.") from None
            finally:
                paths.remove_tree(hidden_folder(file) / "download")


def _download_shard(name: str, url: str | None, folder: AnyPath) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        if not url:
            return Path(
                hf_hub_download(OPENWEBTEXT, f"plain_text/{name}", repo_type="dataset", local_dir=str(folder))
            )
        with atomic_write(folder / name) as draft:
            urllib.request.urlretrieve(f"{url.rstrip('/')}/{name}", draft)
        return Path(str(folder / name))
    # The Hub's client passes on the errors of the HTTP client beneath it.
    except Exception as error:
        raise ProprayError(
            f"Cannot download {name}: {error}. Running again resumes; --url names a mirror."
        ) from None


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
