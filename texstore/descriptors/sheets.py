"""A sheet: as many tiles as suit the CPU's cache, laid out as one plane for the kernels."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from texstore import kernels

from . import scratch
from .layout import Layout, Offset, Window
from .planes import Scale

T = TypeVar("T")

NW, N, NE, W, CENTRE, E, SW, S, SE = ((y, x) for y in (-1, 0, 1) for x in (-1, 0, 1))
RING = (NW, N, NE, E, SE, S, SW, W)
BITS = (1, 2, 4, 8, 16, 32, 64, 128)


class Sheet:
    """The pixels of some grey tiles, or of a piece of one, and the operations that descriptors are made of."""

    def __init__(self, pixels: np.ndarray, valid: np.ndarray | None, layout: Layout, scale: Scale) -> None:
        self.pixels, self.valid, self.layout, self.scale = pixels, valid, layout, scale
        self.width = layout.width
        self._derived: dict[Hashable, Any] = {}

    def plane(self, dtype: DTypeLike) -> np.ndarray:
        return scratch.empty(len(self.pixels), dtype)

    def convert(self, values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
        result = self.plane(dtype)
        np.copyto(result, values, casting="unsafe")
        return result

    @cached_property
    def reals(self) -> np.ndarray:
        return self.convert(self.pixels, np.float64)

    @property
    def wide(self) -> DTypeLike:
        """The narrowest type that holds a small sum of pixels."""
        return {"B": np.int16, "H": np.int32}.get(self.pixels.dtype.char, np.float64)

    def derive(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(sheet, *arguments)`, computed once."""
        if (key := (function, *arguments)) not in self._derived:
            self._derived[key] = function(self, *arguments)
        return self._derived[key]

    def steps(self, offsets: Sequence[Offset]) -> tuple[int, ...]:
        return tuple([y * self.width + x for y, x in offsets])

    def compare(
        self,
        test: Callable[..., None],
        offsets: Sequence[Offset] = RING,
        weights: tuple[int, ...] = BITS,
        values: np.ndarray | None = None,
        centres: np.ndarray | None = None,
    ) -> np.ndarray:
        """Add the weights of the `values` (by default the pixels) at `offsets` that pass against `centres`."""
        values = self.pixels if values is None else values
        codes = self.plane(np.uint8 if sum(weights) < 256 else np.uint16)
        test(values, values if centres is None else centres, self.steps(offsets), weights, codes)
        return codes

    def over_square(self, combine: np.ufunc, values: np.ndarray, reach: int) -> np.ndarray:
        """The minimum or maximum within `reach`, found by widening the square up to threefold at a time."""
        for unit in (1, self.width):
            covered = 0
            while covered < reach:
                hop = min(2 * covered + 1, reach - covered)
                step, result = hop * unit, self.plane(values.dtype)
                result[:step] = values[:step]
                combine(values[step:], values[:-step], out=result[step:])
                combine(result[:-step], values[step:], out=result[:-step])
                values, covered = result, covered + hop
        return values

    def counted(self, window: Window) -> np.ndarray | None:
        """1 where all that a pixel may read is valid; None if that is everywhere."""
        return None if self.valid is None else self.derive(_eroded, window.reach)

    def pixel_count(self, window: Window) -> np.ndarray:
        return self.derive(_pixel_count, window)

    def tile_means(self, window: Window, function: Callable[..., Any], *arguments: Hashable) -> np.ndarray:
        """The mean over each tile's counted pixels of each plane that `derive` gives, as (plane, tile)."""
        sums = self.tile_sums(window, function, *arguments)
        return sums[1:] / sums[0]

    def tile_sums(self, window: Window, function: Callable[..., Any], *arguments: Hashable) -> np.ndarray:
        """Each tile's number of counted pixels, and then their sum in each plane that `derive` gives."""
        counted, planes = self.counted(window), self.derive(function, *arguments)
        sums = [_sums(self, plane, counted, window.margin, np.float64) for plane in planes]
        return np.array([self.pixel_count(window), *sums])

    def per_row(self, values: np.ndarray) -> np.ndarray:
        """One value for each tile as a column, which broadcasts against `rows(plane)`."""
        return np.repeat(values, self.layout.heights)[:, None]

    def rows(self, plane: np.ndarray) -> np.ndarray:
        return plane.reshape(-1, self.width)


def _eroded(sheet: Sheet, reach: int) -> np.ndarray:
    assert sheet.valid is not None
    return sheet.over_square(np.bitwise_and, sheet.valid, reach)


def _pixel_count(sheet: Sheet, window: Window) -> np.ndarray:
    if (counted := sheet.counted(window)) is not None:
        return _sums(sheet, counted, None, window.margin, np.uint32)
    boxes = sheet.layout.boxes(window.margin)
    return np.multiply(boxes[:, 1], boxes[:, 2], dtype=np.float64)


def _sums(
    sheet: Sheet, values: np.ndarray, counted: np.ndarray | None, margin: int, dtype: DTypeLike
) -> np.ndarray:
    boxes = sheet.layout.boxes(margin)
    totals = np.empty(len(boxes))
    kernels.total(values, counted, boxes, np.empty(sheet.width, dtype), totals)
    return totals
