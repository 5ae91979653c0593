"""A stub of OpenAI's chat API on loopback, which records what it is asked."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests import toy


def text_of(body):
    return body["messages"][-1]["content"]


def good_answer(body):
    """What a model would say that knows the toy task."""
    insults = [insult for insult in toy.INSULTS if insult in text_of(body)]
    if '"spans"' in body["messages"][0]["content"]:
        return json.dumps({"spans": [{"text": insult, "label": toy.INSULTS[insult]} for insult in insults]})
    return json.dumps({"label": "toxic" if insults else "not toxic"})


def refusal(status, message="no", **headers):
    return status, {"error": {"message": message}}, headers


def completion(content, finish_reason="stop", **choice):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": finish_reason, **choice}]}, {}


@contextmanager
def chat_server(answer=good_answer, seconds=0.0):
    """`answer` takes a request's body, and gives the content, or a status, a body and headers."""
    state = SimpleNamespace(answer=answer, bodies=[], keys=set(), times=[], in_flight=0, most_in_flight=0)
    state.models, state.paths = [{"id": "stub-1", "owned_by": "stub"}], set()
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.respond(200, {"data": state.models}, {})

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                state.bodies.append(body)
                state.paths.add(self.path)
                state.times.append(time.monotonic())
                state.keys.add(self.headers["Authorization"])
                state.in_flight += 1
                state.most_in_flight = max(state.most_in_flight, state.in_flight)
                reply = state.answer(body)
            time.sleep(seconds)
            if isinstance(reply, str):
                reply = completion(reply)
            with lock:
                state.in_flight -= 1
            self.respond(*reply)

        def respond(self, status, content, headers):
            data = json.dumps(content).encode()
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", **headers}.items():
                    self.send_header(name.replace("_", "-"), value)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        state.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield state
        finally:
            server.shutdown()
