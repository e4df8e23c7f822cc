"""Giving back the memory that indexing takes: hundreds of MB, on many threads, all of which glibc would keep."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import pyarrow as pa

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_FRUGAL, _USUAL = 2**20, 32 * 2**20
"""glibc raises its thresholds by itself as large blocks are freed. `_USUAL` is as far as it goes."""

_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextlib.contextmanager
def frugal() -> Iterator[None]:
    """`malloc_trim` alone is not enough, since it leaves the free end of each thread's heap."""
    _keep_up_to(_FRUGAL)
    try:
        yield
    finally:
        _keep_up_to(_USUAL)
        pa.default_memory_pool().release_unused()
        if _libc:
            _libc.malloc_trim(0)


def _keep_up_to(size: int) -> None:
    if _libc:
        _libc.mallopt(_M_MMAP_THRESHOLD, size)
        _libc.mallopt(_M_TRIM_THRESHOLD, 2 * size)
