"""The padding of a data set's tiles, which two coordinates mark so that it follows any crop, flip or stride.

Padding is not the same as invalid pixels: a tile ends where its padding starts.
"""

from typing import Any

import numpy as np

PADDING_COORDINATES = ("padding_y", "padding_x")
"""On (tile, y) and (tile, x), and non-zero on the rows and columns that lie beyond a tile."""


def measure(padding: Any) -> tuple[np.ndarray, bool]:
    """From (tile, line): how many lines each tile has, and whether they all come before its padding."""
    misplaced = (padding[:, :-1] & ~padding[:, 1:]).any(axis=1)
    lengths, misplaced = np.asarray(np.stack([(~padding).sum(axis=1), misplaced]))  # one run, if it is lazy
    return lengths, not misplaced.any()


def moved_last(array: Any, padding: Any, axis: int) -> Any:
    """(tile, ..., y, x) with each tile's padding at the end of `axis`, which is -2 or -1."""
    others = [each for each in range(1, array.ndim) if each != axis % array.ndim]
    padding = np.expand_dims(padding, tuple(others))
    if isinstance(array, np.ndarray):
        return _sorted(array, np.asarray(padding), axis)
    import dask.array as da  # slow to import, and already loaded if the array is lazy

    array = array.rechunk({axis % array.ndim: -1})
    padding = da.asarray(padding).rechunk((array.chunks[0], *[-1] * (array.ndim - 1)))
    return da.map_blocks(_sorted, array, padding, axis, meta=array._meta)


def _sorted(array: np.ndarray, padding: np.ndarray, axis: int) -> np.ndarray:
    return np.take_along_axis(array, padding.argsort(axis, kind="stable"), axis)
