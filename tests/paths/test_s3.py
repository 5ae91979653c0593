import gzip
import io
import json
from concurrent.futures import ThreadPoolExecutor

import botocore.handlers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.awsrequest import AWSResponse
from urllib3 import HTTPResponse

import propray
from propray import paths, records
from propray.paths.s3 import _anonymous_client, client
from propray.store.files import atomic_write, read_json, write_json
from tests import toy


def put(path, data):
    with atomic_write(path) as draft:
        draft.write_bytes(data)
    return path


@pytest.fixture
def intercept(s3, monkeypatch):
    """Shows each request to a function, which may answer it with a status and an error's code."""

    def intercept(function):
        def before_send(request, **_):
            if answer := function(request):
                body = io.BytesIO(f"<Error><Code>{answer[1]}</Code></Error>".encode())
                return AWSResponse(request.url, answer[0], {}, HTTPResponse(body, preload_content=False))

        monkeypatch.setattr(
            "botocore.session.handlers.BUILTIN_HANDLERS", [*builtin, ("before-send", before_send)]
        )
        forget_clients()

    def forget_clients():
        client.cache_clear()
        _anonymous_client.cache_clear()

    builtin = botocore.handlers.BUILTIN_HANDLERS
    yield intercept
    forget_clients()


def test_a_run_with_everything_in_s3_equals_one_on_disk(s3, toy_recipe, toy_result, work, command):
    keys = {"store": f"{s3}/store"}
    for name in ("train", "dev", "test", "pool"):
        data = (toy_recipe.parent / f"{name}.jsonl").read_bytes()
        keys[f"data.{name}"] = str(put(s3 / f"{name}.jsonl.gz", gzip.compress(data)))
    result = propray.run(toy_recipe, keys, output=f"{s3}/out")
    assert [entry["test"] for entry in result.iterations] == [
        entry["test"] for entry in toy_result.iterations
    ]
    assert read_json(s3 / "out/result.json") == result.to_dict()
    assert propray.run(toy_recipe, keys, output=f"{s3}/out") == result and len(work["trainings"]) == 3
    assert toy.marked(propray.load(f"{s3}/out").predict(["the vile crooks met"])[0]) == ["vile crooks"]
    (run,) = json.loads(command("status", "--store", keys["store"], "--json")[1])["runs"]
    assert run["status"] == "finished"


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_tag_reads_a_pattern_and_writes_to_s3(s3, toy_result, output):
    for name in ("a", "b", "other"):
        data = io.BytesIO()
        pq.write_table(pa.table({"text": ["the disaster met", None], "file": [name] * 2}), data)
        put(s3 / f"in/{name}.parquet", data.getvalue())
    totals = propray.tag(f"{s3}/in/?.parquet", f"{s3}/{output}", model=toy_result.model, backend="local")
    assert (totals["rows"], totals["rejected"], totals["spans"]) == (2, 2, 2)
    assert [row["file"] for row in toy.rows_in(s3 / "out" if output == "out" else s3)] == ["a", "b"]


def test_resuming_lists_the_shards_and_asks_for_none(s3, toy_result, tmp_path, intercept, monkeypatch):
    monkeypatch.setattr(records, "SHARD_ROWS", 1)
    source = toy.write_jsonl(tmp_path / "in.jsonl", toy.documents(60, 5))
    first = propray.tag(source, f"{s3}/out", model=toy_result.model, backend="local")
    asked = []
    intercept(lambda request: asked.append(request.url))
    assert propray.tag(source, f"{s3}/out", model=toy_result.model, backend="local") == first
    assert 0 < len(asked) < 25 and not any("part-" in url for url in asked)


def test_a_listing_goes_past_its_first_page(s3):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: client().put_object(Bucket=s3.bucket, Key=f"{s3.key}/{n}"), range(1005)))
    assert paths.names(s3) == set(map(str, range(1005)))
    paths.remove_tree(s3)
    assert not s3.exists()


def test_a_key_that_s3_did_not_delete_is_named(s3, monkeypatch):
    write_json(s3 / "a.json", 1)
    reply = {"Errors": [{"Key": "a.json", "Code": "AccessDenied"}]}
    monkeypatch.setattr(client(), "delete_objects", lambda **_: reply)
    with pytest.raises(propray.ProprayError, match=r"did not delete a\.json \(AccessDenied\)"):
        paths.remove_tree(s3)


def test_the_first_commit_wins(s3):
    for value in ("first", "second"):
        write_json(s3 / "manifest.json", value, first_wins=True)
    assert read_json(s3 / "manifest.json") == "first"


def test_throttled_requests_are_repeated(s3, intercept):
    answers = iter([(503, "SlowDown"), None, (503, "SlowDown")])
    intercept(lambda _: next(answers, None))
    assert put(s3 / "a", b"whole").read_bytes() == b"whole"
    assert next(answers, "all used") == "all used"


@pytest.mark.parametrize(
    "action", [lambda path: path.read_bytes(), lambda path: put(path, b"x").read_bytes()]
)
def test_expired_credentials_are_read_again(s3, intercept, monkeypatch, action):
    put(s3 / "a", b"x")
    intercept(
        lambda request: (b"=old/" in request.headers["Authorization"] and (400, "ExpiredToken")) or None
    )
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", "old")
        stale = client()
    assert action(s3 / "a") == b"x" and client() is not stale


def test_a_download_goes_on_after_a_broken_connection_but_not_after_a_change(s3):
    data = bytes(range(256)) * 8192
    with put(s3 / "a", data).open("rb") as file:
        start = file.read(1000)
        file.raw._body.close()
        assert start + file.read() == data
        put(s3 / "a", b"other" * 1000)
        file.seek(0)
        with pytest.raises(propray.ProprayError, match="changed while it was being read"):
            file.read()


@pytest.mark.parametrize(
    ("source", "secret", "message"),
    [
        ("s3://nowhere/a.jsonl", "testsecret", "no bucket nowhere"),
        ("s3://tests/gone.jsonl", "testsecret", "does not exist"),
        ("s3://tests/a.jsonl", "wrong", "Check the credentials"),
    ],
)
def test_a_wrong_bucket_key_or_secret_is_named(command, intercept, monkeypatch, source, secret, message):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", secret)
    intercept(lambda _: None)
    code, _, error = command("check", source)
    assert code == 2 and message in error


def test_a_requester_pays_bucket_is_read_only_once_the_user_agrees_to_pay(s3, intercept, monkeypatch):
    put(s3 / "a", b"paid for")

    def requester_pays(request):
        is_signed = b"x-amz-request-payer" in request.headers["Authorization"]
        agrees = is_signed and request.headers["x-amz-request-payer"] == b"requester"
        return None if agrees else (403, "AccessDenied")

    intercept(requester_pays)
    with pytest.raises(propray.ConfigError, match="AWS_REQUEST_PAYER=requester"):
        paths.names(s3)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    with (s3 / "a").open("rb") as file:
        assert (paths.names(s3), file.read()) == ({"a"}, b"paid for")


@pytest.fixture
def public(intercept):
    """An object in a bucket that, as under a narrow IAM role, refuses signed requests and takes others."""

    def answer(request):
        if "/open-data/" in request.url:
            return (403, "AccessDenied") if "Authorization" in request.headers else (200, "public text")

    intercept(answer)
    return paths.to_path("s3://open-data/corpus.txt")


def test_a_public_bucket_is_read_beside_a_private_one(s3, public, monkeypatch):
    with pytest.raises(propray.ConfigError, match="PROPRAY_PUBLIC_BUCKETS=open-data"):
        public.read_bytes()
    monkeypatch.setenv("PROPRAY_PUBLIC_BUCKETS", "other, open-data")
    assert b"public text" in put(s3 / "copy", public.read_bytes()).read_bytes()


def test_unsigned_requests_need_no_credentials_and_open_no_private_bucket(s3, public, monkeypatch, tmp_path):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    assert b"public text" in public.read_bytes()
    with pytest.raises(propray.ConfigError, match=r"refused an unsigned request.*Unset AWS_NO_SIGN_REQUEST"):
        paths.names(s3)
