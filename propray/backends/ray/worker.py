"""Prepares a Ray worker's process for running a model."""

import ctypes
import gc
import os
import platform

from propray.backends.ray.sizing import Workers

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_worker(workers: Workers) -> None:
    """Limit this process to one worker's GPUs and threads, and tune its memory allocator."""
    # Ray leaves a node's GPUs visible to a worker that was assigned none.
    if not workers.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # Frequent collections would slow the imports of torch and transformers by a fifth.
    gc.set_threshold(50_000)
    import torch

    torch.set_num_threads(workers.cpus)
    # glibc would hand each batch's activations back to the kernel, and fault them in again for the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
