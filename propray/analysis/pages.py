"""Writes self-contained HTML pages, which fetch nothing, run no script and escape users' text."""

import hashlib
import re
from typing import Any

import jinja2

from propray.errors import ConfigError
from propray.paths import AnyPath
from propray.results.result import REPORTS
from propray.store.files import atomic_write

_GENERATOR_TAG = b'<meta name="generator" content="propray">'
_DIGEST_TAG = re.compile(rb'<meta name="digest" content="\w+">')


def check_page(path: AnyPath) -> None:
    """Raise unless `path` ends in .html and is either new or a page as propray wrote it."""
    if path.suffix.lower() != ".html":
        raise ConfigError(f"{path} is not the name of a page. End it in .html.")
    if path.name in REPORTS and path.exists():
        raise ConfigError(f"{path} is the report of a run or a sweep. Name another --output.")
    if not path.exists():
        return
    page = path.read_bytes() if path.is_file() else b""
    if _GENERATOR_TAG not in page[:500]:
        raise ConfigError(f"{path} was not written by propray. Name another --output.")
    # The pages of the first release have no digest.
    if _DIGEST_TAG.search(page) and page != _with_digest(_DIGEST_TAG.sub(b"", page, 1)):
        raise ConfigError(f"{path} has been changed since propray wrote it. Move it away, or remove it.")


def write_page(path: AnyPath, template: str, **content: Any) -> None:
    """Render the Jinja template with this name, and write it to `path` atomically."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("propray.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template(f"{template}.html.jinja").render(content).encode()
    with atomic_write(path) as draft:
        draft.write_bytes(_with_digest(page))


def _with_digest(page: bytes) -> bytes:
    """Return the page with a digest of itself in its head, which shows later whether it has been edited."""
    tag = f'<meta name="digest" content="{hashlib.sha256(page).hexdigest()[:20]}">'
    return page.replace(_GENERATOR_TAG, _GENERATOR_TAG + tag.encode(), 1)
