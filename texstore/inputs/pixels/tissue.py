"""Telling tissue from bare glass, in a brightfield slide.

A tile is judged by its own pixels against fixed thresholds. One that was fitted to each image, as Otsu's is,
would find glass in solid tissue and tissue on an empty slide.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from texstore.errors import InputError
from texstore.inputs.images import Crop, Picture

# Red less green, of 255: eosin, haematoxylin and DAB have it; blue, green and black pen lack it.
_LEAST_STAIN = 25
_LEAST_DEPTH = 12  # by which a detail is darker than what surrounds it, well above a camera's noise
_WIDEST_DETAIL = 15
_LEAST_SHARE = 0.02
_ENOUGH_PIXELS = _LEAST_SHARE * 256**2  # so that a small biopsy counts in a large image
_SIDE_AT_ONCE = 1024
_SAMPLE_SIDE, _SAMPLES_ACROSS = 64, 8
_BLACK = 50


def shows_tissue(grid: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
    """Which 8-bit RGB tiles, as (row, column, channel, y, x), have more than glass in their valid pixels."""
    shape, (height, width) = grid.shape[:2], grid.shape[3:]
    areas = np.full(shape, height * width) if valid is None else valid.sum(axis=(2, 3))
    lacking = np.clip(_LEAST_SHARE * areas, 1, _ENOUGH_PIXELS)
    side = _SIDE_AT_ONCE
    tiles_at_once = max(1, side**2 // (height * width))
    corners = product(range(0, height, side), range(0, width, side))
    for (top, left), find in product(corners, (_stained, _details)):
        crop, undecided = np.s_[top : top + side, left : left + side], np.argwhere(lacking > 0)
        for start in range(0, len(undecided), tiles_at_once):
            rows, columns = undecided[start : start + tiles_at_once].T
            counts = True if valid is None else valid[rows, columns, *crop]
            red, green = (grid[rows, columns, channel, *crop] * counts for channel in (0, 1))
            lacking[rows, columns] -= (find(red, green) & counts).sum(axis=(1, 2))
    return np.asarray(lacking <= 0)


def _stained(red: np.ndarray, green: np.ndarray) -> np.ndarray:
    return np.asarray(red.astype(np.int16) - green > _LEAST_STAIN)


def _details(red: np.ndarray, green: np.ndarray) -> np.ndarray:
    """Thin dark lines and dots that are not `_stained`, such as the membranes of fat, or any other dye.

    The edge of a broad dark area, be it pen or what was never scanned, is none.
    """
    from skimage import filters, morphology

    margin = _WIDEST_DETAIL // 2
    padded = np.pad(green, ((0, 0), (margin, margin), (margin, margin)), "edge").astype(np.float32)
    smooth = filters.gaussian(padded, (0, 1, 1), truncate=2)
    depths = morphology.black_tophat(smooth, np.ones((1, _WIDEST_DETAIL, _WIDEST_DETAIL), bool))
    return np.asarray((depths[:, margin:-margin, margin:-margin] > _LEAST_DEPTH) & ~_stained(red, green))


def require_brightfield(read: Callable[[Crop], Picture], size: tuple[int, int]) -> None:
    """Refuse an image that `shows_tissue` would misjudge, going by some crops of it."""
    spans = ([slice(start, min(start + _SAMPLE_SIDE, side)) for start in _spread(side)] for side in size)
    samples = []
    for crop in product(*spans):
        pixels, valid = read((crop[0], crop[1]))
        if len(pixels) != 3 or pixels.dtype != np.uint8:
            raise InputError(_refusal("is not 8-bit RGB"))
        samples.append(pixels.reshape(3, -1) if valid is None else pixels[:, valid])
    colours = np.concatenate(samples, axis=1)
    lit = colours[:, colours.max(axis=0) > _BLACK]
    # Light comes through glass and stain in every channel. A fluorescent dye shines in one or two.
    if 2 * lit.shape[1] < colours.shape[1] and 2 * (lit.min(axis=0) <= _BLACK).sum() > lit.shape[1]:
        raise InputError(_refusal("shines on a black ground, as fluorescence does"))


def _spread(side: int) -> list[int]:
    count = min(_SAMPLES_ACROSS, -(-side // _SAMPLE_SIDE))
    return [*np.linspace(0, max(0, side - _SAMPLE_SIDE), count, dtype=int).tolist()]


def _refusal(reason: str) -> str:
    return (
        f"`tissue=True` judges the colours of a brightfield slide, and this image {reason}. "
        "Leave the option out, or mark the specimen with `masks=` and `min_valid=`."
    )
