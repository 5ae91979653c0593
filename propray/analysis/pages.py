"""Writes a page that stands alone: it fetches nothing, runs nothing, and shows users' text as text."""

from typing import Any

import jinja2

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.store.files import atomic_write

_MARK = b'<meta name="generator" content="propray">'


def check_page(path: AnyPath) -> None:
    """Only a page of propray's own is replaced."""
    if path.suffix.lower() != ".html":
        raise ConfigError(f"{path} is not the name of a page. End it in .html.")
    if path.exists() and not (path.is_file() and _MARK in path.read_bytes()[:500]):
        raise ConfigError(f"{path} was not written by propray. Name another --output.")


def write_page(path: AnyPath, template: str, **content: Any) -> None:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("propray.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    with atomic_write(path) as draft:
        draft.write_bytes(pages.get_template(f"{template}.html.jinja").render(content).encode())
