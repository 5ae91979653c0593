"""Defines the recipe keys under `tag`."""

from pydantic import PositiveInt

from propray.recipe.values import Auto, Gpus, Precision, Section


class Tag(Section):
    """The settings for inference, which tags the pool and scores dev and test."""

    precision: Precision = "auto"
    """The number format for tagging the pool and for scoring. `auto` is `bf16` where the hardware supports
    it, and otherwise `fp16` on a GPU and `fp32` on a CPU. `int8` is faster on a CPU, and less accurate."""
    workers: Auto | PositiveInt = "auto"
    """The number of tagging workers. `auto` fills the cluster's GPUs, or else its CPUs. Set it to use only
    part of a shared cluster."""
    cpus: Auto | PositiveInt = "auto"
    """The CPUs of each tagging worker on Ray. `auto` shares out the available ones, with at most four beside
    a GPU."""
    gpus: Auto | Gpus = "auto"
    """The GPUs of each tagging worker on Ray: 1, a fraction, or 0. `auto` lets up to eight workers share a
    GPU, if there is one. Set 1 if they run out of memory."""
    token_budget: PositiveInt | None = None
    """The most tokens in an inference batch, padding included. When unset, it is chosen to suit the device.
    Lower it to leave memory for other work.
    """
    shard_rows: Auto | PositiveInt = "auto"
    """The number of units in a shard of silver. `auto` is 2,000, or 16,000 for a large job on GPUs. Lower it
    for long documents."""
