"""Writes self-contained HTML pages, which fetch nothing, run no script and escape users' text."""

from typing import Any

import jinja2

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.results.result import REPORTS
from propray.store.files import atomic_write

_GENERATOR_TAG = b'<meta name="generator" content="propray">'


def check_page(path: AnyPath) -> None:
    """Raise unless `path` ends in .html and is either new or a page that propray wrote."""
    if path.suffix.lower() != ".html":
        raise ConfigError(f"{path} is not the name of a page. End it in .html.")
    if path.name in REPORTS and path.exists():
        raise ConfigError(f"{path} is the report of a run or a sweep. Name another --output.")
    if path.exists() and not (path.is_file() and _GENERATOR_TAG in path.read_bytes()[:500]):
        raise ConfigError(f"{path} was not written by propray. Name another --output.")


def write_page(path: AnyPath, template: str, **content: Any) -> None:
    """Render the Jinja template with this name, and write it to `path` atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("propray.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    with atomic_write(path) as draft:
        draft.write_bytes(environment.get_template(f"{template}.html.jinja").render(content).encode())
