"""Finds the nodes that an autoscaler can add. Ray tells a driver only about those that exist now."""

import os
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from propray.backends.ray.sizing import Node
from propray.errors import ConfigError

VARIABLE = "PROPRAY_SCALES_TO"
_MAX_NODES = 10_000


def autoscaler_nodes() -> list[Node]:
    """Return every worker node that can exist at once.

    The nodes are read from `PROPRAY_SCALES_TO`, or else from the configuration file that `ray up` left.
    """
    if text := os.environ.get(VARIABLE):
        return _parse_worker_groups(text)
    launcher_config = Path.home() / "ray_bootstrap_config.yaml"
    config = YAML(typ="safe").load(launcher_config) if launcher_config.is_file() else {}
    max_workers = min(config.get("max_workers", 0), _MAX_NODES)
    nodes = [
        node_type.get("resources", {})
        for name, node_type in config.get("available_node_types", {}).items()
        if name != config["head_node_type"]
        for _ in range(min(node_type.get("max_workers", max_workers), max_workers))
    ]
    return sorted(nodes, key=lambda node: -node.get("GPU", 0))[:max_workers]


def spare_nodes(promised: list[Node], live: list[Node]) -> list[Node]:
    """Return the promised nodes that are not running yet. `live` must leave out the head node."""
    spare = list(promised)
    for node in live:
        matches = (
            spare_node
            for spare_node in spare
            if all(spare_node.get(key, 0) == node.get(key, 0) for key in ("CPU", "GPU"))
        )
        if (match := next(matches, None)) is not None:
            spare.remove(match)
    return spare


def _parse_worker_groups(text: str) -> list[Node]:
    try:
        return [
            {"CPU": float(group["CPU"]), "GPU": float(group.get("GPU", 0))}
            for group in YAML(typ="safe").load(text)
            for _ in range(min(group["nodes"], _MAX_NODES))
        ]
    except (YAMLError, KeyError, TypeError, ValueError):
        raise ConfigError(
            f"{VARIABLE} is {text!r}. List the groups of workers, such as [{{nodes: 8, CPU: 4, GPU: 1}}]."
        ) from None
