"""The input of every descriptor, and its checks."""

import math
from dataclasses import dataclass, replace

import numpy as np

from texstore.errors import InputError, UsageError

MOST_PIXELS = 2**31 - 1  # in one tile: counts are 32-bit


@dataclass(frozen=True)
class Tiles:
    """A stack of tiles. A pixel is invalid where `valid` is false, or where it is NaN or infinite."""

    pixels: np.ndarray  # (tile, channel, y, x), of any real type
    valid: np.ndarray | None = None  # bool (tile, y, x)
    sizes: np.ndarray | None = None  # (tile, 2): true height and width; the rest is padding
    value_range: tuple[float, float] | None = None  # None means 0..255 for uint8

    def __post_init__(self) -> None:
        if self.pixels.dtype.kind not in "biuf":
            raise InputError(f"Pixels must be real numbers, not {self.pixels.dtype}. Convert them first.")
        if self.pixels.ndim != 4:
            raise UsageError(f"Tiles need the axes (tile, channel, y, x), not the shape {self.pixels.shape}.")
        count, _, height, width = self.pixels.shape
        if height * width > MOST_PIXELS:
            raise InputError(
                f"A tile of {height} × {width} has more than {MOST_PIXELS:,} pixels. Cut it into smaller tiles."
            )
        if self.valid is not None and self.valid.shape != (count, height, width):
            raise UsageError(f"The mask has the shape {self.valid.shape}, not {(count, height, width)}.")
        if self.sizes is not None and (
            self.sizes.shape != (count, 2) or (self.sizes < 0).any() or (self.sizes > (height, width)).any()
        ):
            raise UsageError(f"`sizes` must give each of {count} tiles a size within {height} × {width}.")

    def __getitem__(self, chosen: slice) -> "Tiles":
        valid, sizes = (None if array is None else array[chosen] for array in (self.valid, self.sizes))
        return replace(self, pixels=self.pixels[chosen], valid=valid, sizes=sizes)

    def grey_scale(self, needed_by: str) -> tuple[float, float]:
        """The value range, for a descriptor that depends on it."""
        if self.value_range is None:
            if self.pixels.dtype == np.uint8:
                return 0, 255
            if self.pixels.dtype == np.bool_:
                return 0, 1
            raise UsageError(
                f"{needed_by} depends on the grey scale, and {self.pixels.dtype.name} pixels do not imply one. "
                "Give value_range=(low, high), the same for all images that you will compare."
            )
        try:
            low, high = np.asarray(self.value_range, object).tolist()
            if math.isfinite(low) and math.isfinite(high) and low <= high:
                return np.asarray(low).item(), np.asarray(high).item()
        except (TypeError, ValueError):
            pass
        raise UsageError(
            f"value_range must be two finite numbers, the lower first, not {self.value_range!r}."
        )
