import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sqlalchemy

from propray import tracking
from propray.recipe.schema import Recipe
from propray.tracking import connection
from propray.tracking.replay import Replay


def seconds_added_to_a_run(uri, folder):
    recipe, started = Recipe(store=str(folder), tracking={"uri": uri}), time.monotonic()
    with tracking.mirror_to_mlflow(recipe, folder / "state.json") as logged:
        pass
    assert not logged
    return time.monotonic() - started


def test_a_database_that_refuses_holds_no_run(tmp_path, capsys):
    assert seconds_added_to_a_run(f"sqlite:///{tmp_path}", tmp_path) < 20
    assert "unable to open database file" in capsys.readouterr().err


def test_a_database_that_never_answers_holds_no_run(tmp_path, capsys, monkeypatch):
    test_ended = threading.Event()
    silent = sqlalchemy.create_engine("sqlite://", creator=lambda: test_ended.wait(60))
    monkeypatch.setattr(connection, "create_sqlalchemy_engine", lambda uri: silent)
    monkeypatch.setattr(connection, "_SECONDS_TO_CONNECT", 0.1)
    seconds = seconds_added_to_a_run("postgresql+psycopg://127.0.0.1/mlflow", tmp_path)
    test_ended.set()
    assert seconds < 20 and "the database did not answer" in capsys.readouterr().err


@pytest.fixture
def databricks(monkeypatch, tmp_path):
    """A stand-in for an empty workspace on loopback. Gives the names of the experiments that it creates."""
    created = []

    class Workspace(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/api/2.0/preview/scim/v2/Me"):
                return self.reply(200, {"userName": "ana@example.com"})
            self.reply(404, {"error_code": "RESOURCE_DOES_NOT_EXIST", "message": "There is no such thing."})

        def do_POST(self):
            created.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["name"])
            self.reply(200, {"experiment_id": "7"})

        def reply(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Workspace) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # Importing Databricks' client is slow on a busy machine.
        monkeypatch.setattr(connection, "_SECONDS_TO_CONNECT", 120)
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("DATABRICKS_HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "made-up")
        monkeypatch.setenv("DATABRICKS_AUTH_TYPE", "pat")
        yield created
        server.shutdown()


def test_on_databricks_a_plain_name_goes_in_the_users_folder_and_a_path_is_kept(databricks, tmp_path):
    for name in ("propray", "/Shared/team"):
        Replay("databricks", tmp_path, name)
    assert databricks == ["/Users/ana@example.com/propray", "/Shared/team"]
