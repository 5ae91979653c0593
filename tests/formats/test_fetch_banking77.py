import csv
import hashlib
from collections import Counter

import pytest

from propray.formats.shared_tasks import fetch


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    folder = tmp_path / "mirror"
    folder.mkdir()
    for name in fetch.BANKING77_FILES:
        lines = [f'"{name}, row\n{number}",intent {number % 2}\r\n' for number in range(30)]
        (folder / name).write_bytes(content := "".join(["text,category\r\n", *lines]).encode())
        monkeypatch.setitem(fetch.BANKING77_FILES, name, (len(content), hashlib.sha256(content).hexdigest()))
    return folder


def test_five_rows_of_each_class_are_the_gold_and_the_others_the_pool(command, mirror, tmp_path):
    code, out, _ = command("fetch", "banking77", "--url", mirror.as_uri())
    assert code == 0 and "Casanueva" in out and "--set data.train=data/banking77/few.csv" in out
    few, pool, full = (rows(tmp_path / f"data/banking77/{name}.csv") for name in ("few", "pool", "full"))
    assert Counter(row["label"] for row in few) == {"intent 0": 5, "intent 1": 5}
    assert sorted(row["text"] for row in few + pool) == sorted(row["text"] for row in full)
    assert list(pool[0]) == ["text"]
    assert command("fetch", "banking77", "--url", (tmp_path / "not asked for").as_uri())[0] == 0


def test_a_changed_file_is_refused_and_nothing_is_kept(command, mirror, tmp_path):
    (mirror / "test.csv").write_text("<html>Sign in</html>")
    code, _, error = command("fetch", "banking77", "--url", mirror.as_uri())
    assert code == 2 and "not BANKING77's test.csv" in error and not (tmp_path / "data").exists()


def test_the_published_files_have_the_pinned_hashes(real_data, tmp_path):
    fetch.fetch_banking77(tmp_path / "out", (real_data / "few-shot/banking77/original").as_uri())
    sizes = [len(rows(tmp_path / f"out/{name}.csv")) for name in ("few", "pool", "full", "test")]
    assert sizes == [385, 9618, 10003, 3080]
