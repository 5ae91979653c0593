import http.server
import io
import random
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def shard(seed):
    data = io.BytesIO()
    pq.write_table(pa.table({"text": [random.Random(seed).randbytes(3000).hex()]}), data)
    return data.getvalue()


@pytest.fixture
def hub():
    """Serves `content` under every name, honours ranges, and hangs up after `limit` bytes."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            etag = f'"{hash(server.content)}"'
            resumes = self.headers["If-Range"] == etag
            start = int(self.headers["Range"][6:-1]) if resumes else 0
            server.asked.append((self.path, start))
            self.send_response(206 if resumes else 200)
            self.send_header("ETag", etag)
            self.send_header("Content-Length", len(server.content) - start)
            self.end_headers()
            self.wfile.write(server.content[start:][: server.limit])

        def log_message(self, *arguments):
            pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    server.content, server.limit, server.asked = shard(0), None, []
    server.fetch = ("fetch", "openwebtext", "--url", f"http://127.0.0.1:{server.server_port}")
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_asking_for_more_shards_downloads_only_the_new_ones(command, hub):
    assert command(*hub.fetch)[0] == command(*hub.fetch, "--shards", 3)[0] == 0
    assert hub.asked == [(f"/train-0000{n}-of-00080.parquet", 0) for n in range(3)]
    assert command("check", "data/openwebtext")[0] == 0
    assert command(*hub.fetch, "--shards", 81)[0] == 2


@pytest.mark.parametrize("changes", [False, True])
def test_a_broken_download_resumes_unless_the_file_has_changed(command, hub, tmp_path, changes):
    hub.limit = 501
    code, _, error = command(*hub.fetch)
    assert code == 1 and "resumes" in error and not list(tmp_path.glob("data/openwebtext/*.parquet"))
    hub.limit, hub.content = None, shard(int(changes))
    assert command(*hub.fetch)[0] == 0
    assert hub.asked[-1][1] == (0 if changes else 2000)
    assert [file.read_bytes() for file in tmp_path.glob("data/openwebtext/*")] == [hub.content]


def test_a_page_in_place_of_a_shard_is_not_kept(command, hub, tmp_path):
    hub.content = b"<html>Sign in</html>"
    code, _, error = command(*hub.fetch)
    assert code == 2 and "not a Parquet file" in error
    assert not list(tmp_path.glob("data/openwebtext/*.par*"))
