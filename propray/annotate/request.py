"""The arguments of one `tag` command, and the folder in which it works."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from propray import paths
from propray.annotate.filtering.view import View
from propray.backends.base import JobRequirements, Resources
from propray.errors import ConfigError
from propray.formats.files import discovery
from propray.formats.files.writing import SUFFIXES
from propray.outputs.manifest import hidden_folder
from propray.paths import AnyPath
from propray.recipe.data import Source
from propray.recipe.teacher import Endpoint
from propray.recipe.values import Unit

_UNWRITTEN_SUFFIXES = (".xls", ".labels", ".out", ".gz")


@dataclass(frozen=True)
class TagRequest:
    """The input, output, model and settings of one `tag` command."""

    source: Source
    output: AnyPath
    home: AnyPath
    """What `work_folder` gives for the output."""
    model: AnyPath
    view: View
    precision: str
    resources: Resources
    max_rejected: float
    trusted: bool = False
    imported: bool = False
    """Whether `model` is a copy that only this machine has, so that workers need one beside the output."""
    llm: Endpoint | None = None
    in_memory: bool = False
    """Whether the input is a table that only this machine has, so that no worker can read it."""
    model_sources: Sequence[AnyPath] = ()
    """The folders that the user named, from which `model` may have been copied."""
    unit: Unit = "row"
    overwrite: bool = False
    check_precision: "Callable[[TagRequest], None] | None" = None
    """A function that may refuse the precision, and is called before a job's first row is tagged."""

    @property
    def is_file(self) -> bool:
        return self.home != self.output

    @property
    def needs(self) -> JobRequirements:
        names = [] if self.in_memory else self.source.path
        inputs = {paths.to_path(name): "The input" for name in names if "://" not in name}
        reads = inputs if self.imported else {self.model: "The model", **inputs}
        return JobRequirements([self.resources], {self.home: "The output"}, reads)


def check_unit(unit: Unit, reads_spans: bool) -> None:
    if reads_spans and unit != "row":
        raise ConfigError("This model labels the spans that come with each row, so --unit must be row.")


def work_folder(output: AnyPath) -> AnyPath:
    """Return the folder for the manifest: `output` itself, or a hidden one beside it if it names a file."""
    remedy = f"Name a folder, or a file that ends in {', '.join(SUFFIXES)}."
    looks_like_file = discovery.format_of(output.name) or output.suffix.lower() in _UNWRITTEN_SUFFIXES
    if output.is_dir() or not looks_like_file:
        if output.is_file():
            raise ConfigError(f"{output} is a file. {remedy}")
        return output
    if not output.name.lower().endswith(SUFFIXES):
        raise ConfigError(f"Cannot write {output}. {remedy}")
    return hidden_folder(output)
