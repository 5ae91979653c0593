"""Serves the page and a session on loopback, to whoever has the address with its token."""

import secrets
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import uvicorn
from fastapi import APIRouter, Body, FastAPI, Request
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from propray.errors import ConfigError, DataError, ProprayError
from propray.labelling.gold_session import GoldSession
from propray.labelling.ranking import Focus
from propray.labelling.session import ConflictError, Json, Session

_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SECONDS_BETWEEN_THREAD_SWITCHES = 0.0005

Text = Annotated[str, Body(embed=True, max_length=2000)]
OptionalText = Annotated[str | None, Body(embed=True, max_length=2000)]
Names = Annotated[list[str] | None, Body()]
Flag = Annotated[bool, Body()]


class Server(NamedTuple):
    address: str
    stop_requested: threading.Event
    """Set when the user stops the session from the page."""


def listen(port: int) -> socket.socket:
    """Take the port, or with 0 any free one."""
    try:
        return socket.create_server((_HOSTS[0], port))
    except (OSError, OverflowError) as error:
        raise ConfigError(
            f"Cannot listen on port {port}: {error}. Name another, or leave out --port."
        ) from None


@contextmanager
def serving(session: Session, listener: socket.socket) -> Iterator[Server]:
    """Answer requests in a thread while the block runs."""
    token, stop_requested = secrets.token_urlsafe(24), threading.Event()
    app = FastAPI(openapi_url=None)
    app.include_router(_routes(session, stop_requested), prefix=f"/{token}/api")
    app.mount(f"/{token}", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    for kind in (ProprayError, OSError):
        app.add_exception_handler(kind, _error_response)
    options = {
        "log_config": None,
        "access_log": False,
        "proxy_headers": False,
        "timeout_graceful_shutdown": 5,
    }
    server = uvicorn.Server(uvicorn.Config(_Guard(app, token), lifespan="off", ws="none", **options))  # type: ignore[arg-type]
    # Without this, a small response waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/{token}/"
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    # A request takes the interpreter's lock many times, and each time a busy thread would keep it for 5 ms.
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SECONDS_BETWEEN_THREAD_SWITCHES)
    thread.start()
    try:
        yield Server(address, stop_requested)
    finally:
        server.should_exit = True
        thread.join()
        sys.setswitchinterval(usual_interval)


def _routes(session: Session, stop_requested: threading.Event) -> APIRouter:
    """Return the page's requests. Those that change something answer with the state and a row."""
    routes = APIRouter()

    @routes.get("/state")
    def state() -> Json:
        return session.state()

    @routes.post("/row")
    def row(key: OptionalText = None) -> Json:
        return session.show(key)

    @routes.post("/label")
    def label(key: Text, labels: Names = None, previous: Names = None, stay: Flag = False) -> Json:
        session.label(key, labels, previous)
        return session.show(key if stay else None)

    @routes.post("/skip")
    def skip(key: Text) -> Json:
        session.skip(key)
        return session.show()

    @routes.post("/unskip")
    def unskip(key: OptionalText = None) -> Json:
        session.unskip(key)
        return session.show(key)

    @routes.post("/answers")
    def answers(query: Text = "", doubted: Flag = False, start: Annotated[int, Body(ge=0)] = 0) -> Json:
        return session.find_answers(query, doubted, start)

    @routes.post("/stop")
    def stop() -> Json:
        stop_requested.set()
        return {}

    if not isinstance(session, GoldSession):
        return routes

    @routes.post("/focus")
    def focus(kind: Annotated[Literal["useful", "class", "search"], Body()], value: Text = "") -> Json:
        session.set_focus(Focus(kind, value))
        return session.show()

    @routes.post("/add-class")
    def add_class(name: Text) -> Json:
        return {"name": session.add_class(name), "state": session.state()}

    @routes.post("/rename-class")
    def rename_class(name: Text, to: OptionalText = None, merge: Flag = False) -> Json:
        return {"name": session.rename_class(name, to, merge), "state": session.state()}

    return routes


def _error_response(_: Request, error: Exception) -> JSONResponse:
    is_bad_input = isinstance(error, ConfigError | DataError)
    status = 409 if isinstance(error, ConflictError) else 400 if is_bad_input else 507
    return JSONResponse({"error": str(error)}, status)


class _Guard:
    """Refuses a request that lacks the token, or that another site's page or host name has caused."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers = Headers(scope=scope)
        # The port may differ from ours, as it does at the near end of an SSH tunnel.
        host, token = headers.get("host", ""), scope["path"].removeprefix("/").partition("/")[0]
        is_ours = host.partition(":")[0] in _HOSTS and headers.get("origin") in (None, f"http://{host}")
        app = self._app
        if not (is_ours and secrets.compare_digest(token.encode(), self._token)):
            app = PlainTextResponse("Open the whole address that `propray label` printed.", 403)
        await app(scope, receive, send_with_headers)
