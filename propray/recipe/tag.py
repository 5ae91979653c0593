"""Defines the recipe keys under `tag`."""

from pydantic import (
    PositiveInt,
)

from propray.recipe.values import Auto, Gpus, Precision, Section


class Tag(Section):
    """The settings for inference, which tags the pool and scores dev and test."""

    precision: Precision = "auto"
    """The numeric precision for tagging the pool and for scoring. `auto` is bf16 where the hardware supports
    it, and otherwise fp16 on a GPU and fp32 on a CPU. Try `int8` for speed on a CPU, and check the score that
    it gives.
    """
    workers: Auto | PositiveInt = "auto"
    """The number of tagging workers. `auto` is as many as `tag.gpus` leaves room for. Without GPUs it is one
    per CPU, or one per four CPUs if a node has more than eight. Set it to use only a part of a shared
    cluster.
    """
    cpus: Auto | PositiveInt = "auto"
    """The number of CPUs for each tagging worker on Ray. `auto` is as many as still lets all the workers fit,
    and at most four for a worker with a GPU. Raise it if a GPU waits for the tokenizer.
    """
    gpus: Auto | Gpus = "auto"
    """The number of GPUs for each tagging worker on Ray: 1, a fraction such as 0.5, or 0. `auto` is 0 if the
    cluster has no GPUs and can add none. Otherwise up to eight workers share a GPU, as far as its node has
    two cores for each, the model is small enough and the shards are many enough. Set it to 1 if workers that
    share a GPU run out of memory.
    """
    token_budget: PositiveInt | None = None
    """The most tokens in an inference batch, padding included. When unset, it is chosen to suit the device.
    Lower it to leave memory for other work.
    """
    shard_rows: Auto | PositiveInt = "auto"
    """The number of pool units in each silver shard. `auto` is 2,000, or 16,000 if GPUs tag half a million
    sentences or more. After an interruption, each worker repeats at most three shards. Lower it if the units
    are long documents.
    """
