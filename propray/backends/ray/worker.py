"""Prepares a Ray worker's process for running a model."""

import ctypes
import os
import platform

from propray.backends.ray.sizing import Workers

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def prepare_worker(workers: Workers) -> None:
    """Limit this process to one worker's GPUs and threads, and tune its memory allocator."""
    # Ray leaves a node's GPUs visible to a worker that was assigned none.
    if not workers.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    # oneDNN would keep a kernel for each of the last 1,024 shapes, and nearly every flat batch has a new one.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")
    import torch

    torch.set_num_threads(workers.cpus)
    # glibc would hand each batch's activations back to the kernel, and fault them in again for the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        # Otherwise each new thread gets a heap of its own, and each heap stays at its peak.
        mallopt(_M_ARENA_MAX, 2)
