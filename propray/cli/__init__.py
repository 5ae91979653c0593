"""The command line. Results go to stdout and progress to stderr; bad input exits with 2, other failures 1.

Commands import what they need when they run, so that `--help` is quick.
"""

import atexit
import gc
import sys

import typer

from propray.cli import analyses, audit, data, export, jobs, label, review, runs, tag
from propray.errors import ConfigError, DataError, ProprayError

app = typer.Typer(
    help="Self-training for taggers and text classifiers on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    runs.run,
    runs.sweep,
    tag.tag,
    label.label,
    data.evaluate,
    runs.init,
    data.check,
    data.convert,
    data.fetch,
):
    app.command()(command)
for command in (jobs.submit, jobs.status, runs.report, jobs.clean):
    app.command()(command)
app.add_typer(audit.audit, name="audit")
app.add_typer(analyses.analyze, name="analyze")
exports = typer.Typer(
    help="Take a model or its silver elsewhere.", no_args_is_help=True, rich_markup_mode=None
)
exports.command("model")(export.export_model)
exports.command("review")(review.review)
app.add_typer(exports, name="export")


def main() -> None:
    # At the default of 700 objects, collections take a fifth of the time of importing torch and transformers.
    gc.set_threshold(200_000)
    # Nor need everything be collected at exit.
    atexit.register(gc.freeze)
    try:
        app()
    except (ProprayError, OSError) as error:
        from propray import progress

        progress.console.print(f"Error: {error}", style="red")
        sys.exit(2 if isinstance(error, ConfigError | DataError) else 1)
