"""Working arrays that are used again.

Fresh memory costs a page fault every 4 KiB, which takes longer than describing those pixels, and on a Dask
worker malloc gives every large array back to the system at once.
"""

import threading
import weakref
from collections import defaultdict

import numpy as np
from numpy.typing import DTypeLike

_MOST_KEPT = 1 << 23  # bytes in one block
_CACHE_LINE = 64


class _Spare(threading.local):
    def __init__(self) -> None:
        self.blocks: dict[int, list[memoryview]] = defaultdict(list)


_spare = _Spare()


def empty(length: int, dtype: DTypeLike) -> np.ndarray:
    """A flat array whose memory returns to this thread's pool when its last view is gone."""
    size = 1 << max(length * np.dtype(dtype).itemsize - 1, 4095).bit_length()
    if size > _MOST_KEPT:
        return np.empty(length, dtype)
    blocks = _spare.blocks[size]
    block = blocks.pop() if blocks else _aligned_block(size)
    array = np.frombuffer(block, dtype, length)
    weakref.finalize(array, blocks.append, block).atexit = False
    return array


def table(rows: int, columns: int, dtype: DTypeLike) -> np.ndarray:
    return empty(rows * columns, dtype).reshape(rows, columns)


def _aligned_block(size: int) -> memoryview:
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :].data
