"""Prepares a Ray worker's process for running a model."""

import os

from propray.backends import allocator
from propray.backends.hardware import check_worker_gpu
from propray.backends.ray.sizing import Workers


def prepare_worker(workers: Workers, uses_torch: bool = True) -> None:
    """Limit this process to one worker's GPUs and threads, and tune its memory allocator.

    The GPU is checked here too, because the node may have joined after the driver's check.
    """
    # Ray leaves a node's GPUs visible to a worker that was assigned none.
    if not workers.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    allocator.keep_few_kernels()
    if uses_torch:
        import torch

        if workers.gpus:
            check_worker_gpu()
        torch.set_num_threads(workers.cpus)
    allocator.keep_freed_memory()
    allocator.share_heaps()
