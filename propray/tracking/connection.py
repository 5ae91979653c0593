"""What MLflow's databases and Databricks each need before a run can be logged to them."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import TypeVar

from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.db.utils import create_sqlalchemy_engine
from mlflow.utils.databricks_utils import get_databricks_host_creds
from mlflow.utils.rest_utils import http_request_safe
from mlflow.utils.uri import is_databricks_uri

T = TypeVar("T")

_SECONDS_TO_CONNECT = 10


def check_database(uri: str) -> None:
    """Raise an error if `uri` names a database that does not accept a connection within a few seconds.

    MLflow itself would try ten times with 100 seconds of pauses, and has no setting for that.
    """
    dialect = uri.partition(":")[0].partition("+")[0]
    if dialect not in DATABASE_ENGINES:
        return
    engine = create_sqlalchemy_engine(uri)
    if dialect == "sqlite":
        Path(engine.url.database or "").parent.mkdir(parents=True, exist_ok=True)
    _without_hanging(lambda: engine.connect().close(), "the database")
    engine.dispose()


def experiment_name(uri: str, name: str) -> str:
    """Return the experiment's full name. Databricks needs a path, so it gets one in the user's home."""
    if not is_databricks_uri(uri):
        return name
    # Databricks' client would go on trying to reach the workspace for five minutes.
    credentials = _without_hanging(lambda: get_databricks_host_creds(uri), "Databricks")
    if name.startswith("/"):
        return name
    user = http_request_safe(credentials, "/api/2.0/preview/scim/v2/Me", "GET").json()
    return f"/Users/{user['userName']}/{name}"


def _without_hanging(connect: Callable[[], T], server: str) -> T:
    """Return the result of `connect`, or raise `TimeoutError` and leave it behind in a daemon thread."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(connect())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    if not wait([outcome], _SECONDS_TO_CONNECT).done:
        raise TimeoutError(f"{server} did not answer within {_SECONDS_TO_CONNECT} seconds")
    return outcome.result()
