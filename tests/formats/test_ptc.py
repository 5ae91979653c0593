import functools
import hashlib
import http.server
import io
import tarfile
import threading

import pytest

from propray import DataError, Span, formats
from propray.formats.shared_tasks import fetch
from propray.recipe.data import Source
from tests.toy import marked


def read(path):
    return formats.read_labelled(Source(path=str(path)))


@pytest.fixture
def split(tmp_path):
    (tmp_path / "train-articles").mkdir()
    (tmp_path / "train-articles/article11.txt").write_bytes("\ufeffA vile\r\nplan 😀 by crooks".encode())
    (tmp_path / "train-articles/article22.txt").write_text("Nothing here.")
    (tmp_path / "train-labels").mkdir()
    (tmp_path / "train-labels/article22.task-si.labels").touch()
    for name in ("train-task-si.labels", "train-labels/article11.task-si.labels"):
        (tmp_path / name).write_text("11\t3\t13\r\n\r\n11\t19\t25\r\n")
    return tmp_path


@pytest.mark.parametrize("name", ["train-task-si.labels", "train-labels"])
def test_the_mark_counts_and_a_span_may_cross_a_line(split, name):
    assert [(record.id, marked(record)) for record in read(split / name)] == [
        ("11", ["vile\r\nplan", "crooks"]),
        ("22", []),
    ]


def test_a_folder_of_articles_is_unannotated_and_has_the_labels_ids(split):
    assert [(record.id, record.spans) for record in read(split / "train-articles")] == [
        ("11", None),
        ("22", None),
    ]


def test_a_technique_may_hold_commas(split):
    (split / "train-tc.labels").write_text("11\tName_Calling,Labeling\t19\t25\n")
    assert read(split / "train-tc.labels")[0].spans == (Span(19, 25, "Name_Calling,Labeling"),)


@pytest.mark.parametrize(
    ("line", "message"),
    [("22\t0\t99", "ends past the text"), ("33\t0\t1", "no article33.txt"), ("22\tx", "cannot read")],
)
def test_a_bad_label_names_its_line(split, line, message):
    (split / "train-task-si.labels").write_text(f"11\t3\t7\n{line}\n")
    with pytest.raises(DataError, match=f"train-task-si.labels line 2: .*{message}"):
        read(split / "train-task-si.labels")


@pytest.fixture
def serve(tmp_path):
    """Serves bytes on loopback and gives their URL."""
    (tmp_path / "www").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "www")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def serve(data):
            (tmp_path / "www/ptc.tgz").write_bytes(data)
            return f"http://127.0.0.1:{server.server_port}/ptc.tgz"

        yield serve
        server.shutdown()


@pytest.fixture
def archive(monkeypatch):
    files = {
        "train-articles/article1.txt": "Some vile text.",
        "dev-articles/article2.txt": "More vile crooks.",
        "train-task1-SI.labels": "1\t5\t9\n",
        "dev-task-TC-template.out": "2\t?\t5\t16\n2\t?\t5\t9\n",
    }
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"datasets/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    monkeypatch.setattr(fetch, "PTC_SHA256", hashlib.sha256(data.getvalue()).hexdigest())
    return data.getvalue()


def test_fetch_unpacks_derives_dev_gold_and_downloads_once(command, serve, archive, tmp_path):
    assert command("fetch", "ptc", "--url", serve(archive))[0] == 0
    assert marked(read(tmp_path / "data/ptc/train-task-si.labels")[0]) == ["vile"]
    assert marked(read(tmp_path / "data/ptc/dev-task-si.labels")[0]) == ["vile crooks"]
    assert command("fetch", "ptc", "--url", serve(b"not asked for"))[0] == 0


def test_a_cut_off_archive_is_named_and_never_marked_complete(command, serve, archive, tmp_path):
    url = serve(archive[:-30])
    code, _, error = command("fetch", "ptc", "--url", url)
    assert code == 2 and url in error and "cut off" in error
    assert not (tmp_path / "data/ptc").exists()
    code, _, error = command("fetch", "ptc", "--url", url + ".gone")
    assert code == 1 and "404" in error


def test_both_real_releases_give_the_same_span_gold(real_data, serve, tmp_path):
    fetch.fetch_ptc(tmp_path / "ptc", serve((real_data / "ptc2020-zenodo/datasets-v2.tgz").read_bytes()))

    def gold(path):
        return {r.id: (r.text, sorted((s.start, s.end) for s in r.spans)) for r in read(path)}

    train, dev = (gold(real_data / f"ptc2020/{name}-task-si.labels") for name in ("train", "dev"))
    assert [(len(side), sum(len(spans) for _, spans in side.values())) for side in (train, dev)] == [
        (371, 5468),
        (75, 940),
    ]
    assert gold(real_data / "ptc2020/train-labels-task-si") == train
    assert gold(tmp_path / "ptc/train-task1-SI.labels") == train
    assert gold(tmp_path / "ptc/train-labels-task1-span-identification") == train
    assert gold(tmp_path / "ptc/dev-task-si.labels") == dev
    assert sum(len(record.spans) for record in read(tmp_path / "ptc/train-task2-TC.labels")) == 6129
