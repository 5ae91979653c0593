"""The `label` command."""

import os
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from propray import progress
from propray.api.inputs import Data, PathLike, source_of, validated
from propray.errors import ConfigError, DataError
from propray.paths import to_path
from propray.recipe import data as data_keys


def label(
    corpus: Data | None = None,
    labels: PathLike | None = None,
    *,
    classes: PathLike | None = None,
    multi_label: bool = False,
    unit: str = "row",
    encoder: PathLike | None = None,
    audit: PathLike | None = None,
    port: int = 0,
    open_browser: bool = True,
    on_start: Callable[[str], object] | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """Serve a page on this machine for labelling whole texts, until it is stopped there or interrupted.

    Rows come from `corpus`, a path or a table in memory, which `unit` may cut into paragraphs or sentences.
    `reading` holds its source keys, such as `text_column`. Each label is saved at once in `labels`, a .jsonl,
    .csv or .tsv file that may hold gold already. `classes` names a file of class names to start with, and
    `multi_label` lets a text have several. `encoder` names the sentence encoder of the page's model.

    With `audit`, the page fills in that sheet of `audit_draw` instead, and suggests nothing.

    `port` is any free one by default. `on_start` is called with the page's address, which is otherwise
    printed. Returns the `output` file, the number of rows that are `labelled`, the count of each of the
    `classes`, and the `command` to run next.
    """
    if audit and (corpus is not None or labels or classes or multi_label or encoder or unit != "row"):
        raise ConfigError(
            "An audit's sheet has its own rows and answers. Give --audit with no corpus or labels."
        )
    if not audit and (corpus is None or not labels):
        raise ConfigError(
            "Name a corpus and a file for the labels: propray label corpus/ --labels labels.jsonl"
        )
    from propray.formats.files.overlap import check_not_an_input
    from propray.formats.files.teacher_files import read_classes
    from propray.labelling.audit_session import AuditSession
    from propray.labelling.gold_session import GoldSession
    from propray.labelling.pool import Corpus
    from propray.labelling.saving import holding
    from propray.labelling.server import listen, serving
    from propray.labelling.session import Session

    with ExitStack() as stack:
        listener, path = stack.enter_context(listen(port)), to_path(audit or labels or "")
        session: Session
        if audit:
            session = AuditSession(stack.enter_context(holding(path)))
        else:
            source, unit = source_of(corpus, **reading), validated(data_keys.Data, unit=unit).unit
            check_not_an_input(path, [source])
            if classes and not to_path(classes).is_file():
                raise DataError(f"There is no file {classes}. Name a file with a class on each line.")
            names = read_classes(to_path(classes)) if classes else {}
            file, encoder = stack.enter_context(holding(path)), os.fspath(encoder) if encoder else None
            session = GoldSession(file, Corpus(source, unit), names, multi_label, encoder)
            stack.enter_context(session.learner.running())
        with serving(session, listener) as server, suppress(KeyboardInterrupt):
            (on_start or _announce)(server.address)
            if open_browser and _has_display():
                threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
            server.stop_requested.wait()
        state = session.state()
    return {
        "output": str(path),
        "labelled": state["labelled"],
        "classes": {one["name"]: one["count"] for one in state["classes"]},
        "command": state["command"],
    }


def _announce(address: str) -> None:
    progress.note(f"Label at {address}\nEach answer is saved at once. Press Ctrl+C to stop.")


def _has_display() -> bool:
    """Return whether a window can open. If not, `webbrowser` would start a browser in the terminal."""
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
