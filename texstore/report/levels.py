"""How pixels of any depth, in any number of bands, become colours on a screen."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texstore.descriptors import Tiles
from texstore.export.palette import shown_bands

_BANDS_GAMMA = 0.6  # a sensor's values are linear in light, and would look dark on a screen
_MOST_VALUES = 1 << 18  # of each band, from which its range is judged


class Levels(NamedTuple):
    """For each band that is shown, or for all alike: the values that become black and full."""

    low: np.ndarray
    high: np.ndarray
    gamma: float = 1

    @classmethod
    def of(cls, values: np.ndarray, as_one: bool) -> "Levels":
        """Those that suit some (band, pixel). RGB is stretched `as_one`, to keep its hues."""
        low, high = np.transpose([usual_range(band) for band in ([values] if as_one else values)])
        return cls(low, high, _BANDS_GAMMA if len(low) > 1 else 1)

    @classmethod
    def of_tiles(cls, tiles: Sequence[Tiles]) -> "Levels":
        """Those that suit these tiles together. 8-bit pixels stay as they are."""
        if tiles[0].pixels.dtype == np.uint8:
            return BYTE_LEVELS
        apart = math.isqrt(sum(tile.pixels[0, 0].size for tile in tiles) // _MOST_VALUES) or 1
        values = [pixels[:, valid][:, :: apart**2] for pixels, valid in map(shown_planes, tiles)]
        if any(tile.is_rgb for tile in tiles):  # some may be grey
            return cls.of(np.concatenate([own.ravel() for own in values]), as_one=True)
        return cls.of(np.concatenate(values, axis=1), as_one=False)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """From (..., band) to uint8."""
        if self is BYTE_LEVELS and values.dtype == np.uint8:
            return values
        shares = (values - self.low) / np.where(self.high > self.low, self.high - self.low, 1)
        return np.asarray(255 * shares.clip(0, 1) ** self.gamma + 0.5, np.uint8)


BYTE_LEVELS = Levels(np.zeros(1), np.full(1, 255.0))


def shown_planes(tile: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """One tile's grey, or its red, green and blue, as (band, y, x); and where all those are valid."""
    pixels = tile.pixels[0, shown_bands(tile.pixels.shape[1])]
    valid = np.isfinite(pixels).all(axis=0)
    return pixels, valid if tile.valid is None else valid & tile.valid[0]


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """That of finite values, without the outliers that would leave all others one colour."""
    if not values.size:
        return 0, 1
    low, high = np.percentile(values.astype(np.float64), [0.5, 99.5])
    return (float(low), float(high)) if low < high else (float(values.min()), float(values.max()))
