import ast
import re
from operator import attrgetter
from pathlib import Path
from typing import get_args

import propray
from propray.recipe.tasks import TASK_INFO, TaskName
from propray.tasks import TASKS

PACKAGE = Path(propray.__file__).parent


def test_the_table_the_schema_and_the_task_classes_agree():
    assert list(TASK_INFO) == list(get_args(TaskName)) == list(TASKS)
    for name, task in TASK_INFO.items():
        recipe = propray.Recipe(task=name)
        assert (recipe.model.head, recipe.data.unit) == (task.heads[0], task.default_unit)
        assert len(attrgetter(*task.keys)(recipe)) == len(set(task.keys))


def branching_nodes(tree):
    """Yields what the code compares, matches or looks up, where a task's name would be a branch on it."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            yield from ast.walk(node)
        elif isinstance(node, ast.Dict):
            yield from node.keys
        elif isinstance(node, ast.Subscript):
            yield node.slice


def test_code_outside_tasks_never_branches_on_a_task_name():
    branches = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path in PACKAGE.rglob("*.py")
        if not path.is_relative_to(PACKAGE / "tasks") and path != PACKAGE / "recipe/tasks.py"
        for node in branching_nodes(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in TASK_INFO
    ]
    quoted_name = re.compile("|".join(f'"{name}"' for name in TASK_INFO))
    branches += [path.name for path in PACKAGE.rglob("*.jinja") if quoted_name.search(path.read_text())]
    assert not branches, "Ask the task's TaskInfo what it does."
