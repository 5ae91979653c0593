"""What a cluster can grow to. Ray tells a driver only what it has now."""

import os
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from propray.backends.ray.sizing import Node
from propray.errors import ConfigError

VARIABLE = "PROPRAY_SCALES_TO"
_MOST_NODES = 10_000


def promised_workers() -> list[Node]:
    """Every worker node that can exist at once: from the variable, or else from what `ray up` left."""
    if text := os.environ.get(VARIABLE):
        return _declared(text)
    launcher = Path.home() / "ray_bootstrap_config.yaml"
    config = YAML(typ="safe").load(launcher) if launcher.is_file() else {}
    most = min(config.get("max_workers", 0), _MOST_NODES)
    nodes = [
        kind.get("resources", {})
        for name, kind in config.get("available_node_types", {}).items()
        if name != config["head_node_type"]
        for _ in range(min(kind.get("max_workers", most), most))
    ]
    return sorted(nodes, key=lambda node: -node.get("GPU", 0))[:most]


def spare_workers(promised: list[Node], live: list[Node]) -> list[Node]:
    """The promised nodes that are not there yet. `live` leaves out the head."""
    spare = list(promised)
    for node in live:
        twins = (own for own in spare if all(own.get(key, 0) == node.get(key, 0) for key in ("CPU", "GPU")))
        if (twin := next(twins, None)) is not None:
            spare.remove(twin)
    return spare


def _declared(text: str) -> list[Node]:
    try:
        return [
            {"CPU": float(group["CPU"]), "GPU": float(group.get("GPU", 0))}
            for group in YAML(typ="safe").load(text)
            for _ in range(min(group["nodes"], _MOST_NODES))
        ]
    except (YAMLError, KeyError, TypeError, ValueError):
        raise ConfigError(
            f"{VARIABLE} is {text!r}. List the groups of workers, such as [{{nodes: 8, CPU: 4, GPU: 1}}]."
        ) from None
