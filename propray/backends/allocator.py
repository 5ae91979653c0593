"""Tunes the use of memory for running a model. Without glibc, its allocator is left as it is."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_few_kernels() -> None:
    """Stop oneDNN from keeping a kernel for each of the last 1,024 shapes. Most flat batches have a new one.

    It takes effect only before the first network has run.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "64")


def keep_freed_memory() -> None:
    """Stop glibc from handing each batch's activations back to the kernel, only to fault them in again."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 2**25)
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 2**30)


def release_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def share_heaps() -> None:
    """Stop each new thread from getting a heap of its own, since each heap stays at its peak."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 2)
