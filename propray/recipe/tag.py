"""The keys under `tag`."""

from pydantic import (
    PositiveInt,
)

from propray.recipe.values import Auto, Gpus, Precision, Section


class Tag(Section):
    precision: Precision = "auto"
    """For silver and for scores. `auto` is bf16 where the hardware has it."""
    workers: Auto | PositiveInt = "auto"
    """`auto` is one per GPU, or one per share of the CPUs."""
    cpus: Auto | PositiveInt = "auto"
    """Per worker, on Ray. `auto` is as many as leaves room for all, and at most four beside a GPU."""
    gpus: Auto | Gpus = "auto"
    """Per worker, on Ray: 1, a fraction such as 0.5, or 0. `auto` is 1 if the cluster has or can add GPUs."""
    token_budget: PositiveInt | None = None
    """Padded tokens per batch; fitted to the device when unset."""
    shard_rows: PositiveInt = 2000
    """Pool units per silver shard, which is what a rerun redoes at most per worker."""
