"""Prepares a Ray worker's process for running a model."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_worker(threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    # glibc would hand each batch's activations back to the kernel, and fault them in again for the next.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
