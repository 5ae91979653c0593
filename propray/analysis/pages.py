"""Writes self-contained HTML pages, which fetch nothing, run no script and escape users' text."""

from typing import Any

import jinja2

from propray.errors import ConfigError
from propray.outputs.output import Output
from propray.paths import AnyPath
from propray.results.result import REPORTS
from propray.store.files import atomic_write


def check_page(path: AnyPath) -> None:
    """Raise unless `path` ends in .html and is either new or a page as propray wrote it."""
    if path.suffix.lower() != ".html":
        raise ConfigError(f"{path} is not the name of a page. End it in .html.")
    if path.name in REPORTS and path.exists():
        raise ConfigError(f"{path} is the report of a run or a sweep. Name another --output.")
    Output(path, is_file=True).check_replaceable([path.name])


def write_page(path: AnyPath, template: str, **content: Any) -> None:
    """Write a run's report, or a page that is an output of its own, so that notes on it hold up no run."""
    if path.name in REPORTS:
        return _render(path, template, content)
    with Output.open(path, template, is_file=True) as output, output.replacing() as draft:
        _render(draft / path.name, template, content)


def _render(path: AnyPath, template: str, content: dict[str, Any]) -> None:
    """Render the Jinja template with this name, and write it to `path` atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("propray.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template(f"{template}.html.jinja").render(content).encode()
    with atomic_write(path) as draft:
        draft.write_bytes(page)
