"""Formats the result of `label`."""

from propray.cli.display.text import Figures
from propray.errors import counted
from propray.progress import short_path


def labelled(result: Figures) -> str:
    saved = f"{short_path(result['output'])} has {counted(result['labelled'], 'labelled row')}."
    return f"{saved} Next:\n{result['command']}" if result["labelled"] else saved
