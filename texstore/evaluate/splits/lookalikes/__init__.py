"""The search for look-alikes, as a split asks for it."""

from functools import partial

import numpy as np

from texstore.evaluate.splits.units import Finder
from texstore.views import TileIndex


def look_alike_finder(index: TileIndex | None) -> Finder | None:
    """Look-alikes are found from pixels, so only with an index."""
    return None if index is None else partial(_find, index)


def _find(index: TileIndex, tiles: np.ndarray, correlation: float) -> np.ndarray:
    from texstore.evaluate.splits.lookalikes.search import find  # it loads Numba

    return find(index, tiles, correlation)
