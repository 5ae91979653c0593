import http.server
import io
import random
import threading
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from huggingface_hub import hf_hub_download


def shard(seed):
    data = io.BytesIO()
    pq.write_table(pa.table({"text": [random.Random(seed).randbytes(3000).hex()]}), data)
    return data.getvalue()


@pytest.fixture
def hub(monkeypatch):
    """Serves `content` under every name, as the Hub or a mirror would, and hangs up after `limit` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("ETag", f'"{abs(hash(server.content))}"')
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", len(server.content))
            self.end_headers()

        def do_GET(self):
            server.asked.append(self.path)
            self.do_HEAD()
            self.wfile.write(server.content[: server.limit])

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.content, server.limit, server.asked = shard(0), None, []
    url = f"http://127.0.0.1:{server.server_port}"
    server.fetch = ("fetch", "openwebtext", "--url", url)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", partial(hf_hub_download, endpoint=url))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("folder", ["", "/datasets/Skylion007/openwebtext/resolve/main/plain_text"])
def test_asking_for_more_shards_downloads_only_the_new_ones(command, hub, tmp_path, folder):
    fetch = hub.fetch[:2] if folder else hub.fetch
    assert command(*fetch)[0] == command(*fetch, "--shards", 3)[0] == 0
    assert [path for path in hub.asked if "train" in path] == [
        f"{folder}/train-0000{n}-of-00080.parquet" for n in range(3)
    ]
    assert [file.read_bytes() for file in tmp_path.glob("data/openwebtext/*")] == [hub.content] * 3
    assert command(*fetch, "--shards", 81)[0] == 2


def test_a_broken_download_leaves_no_shard(command, hub, tmp_path):
    hub.limit = 501
    code, _, error = command(*hub.fetch)
    assert code == 1 and "resumes" in error and not list(tmp_path.glob("data/openwebtext/*.parquet"))
    hub.limit = None
    assert command(*hub.fetch)[0] == 0
    assert [file.read_bytes() for file in tmp_path.glob("data/openwebtext/*")] == [hub.content]


def test_a_page_in_place_of_a_shard_is_not_kept(command, hub, tmp_path):
    hub.content = b"<html>Sign in</html>"
    code, _, error = command(*hub.fetch)
    assert code == 2 and "not a Parquet file" in error
    assert not list(tmp_path.glob("data/openwebtext/*.par*"))
