"""A sheet: as many tiles as suit the CPU's cache, laid out as one plane for the kernels."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from texstore import kernels
from texstore.descriptors.base import Footprint
from texstore.descriptors.engine import scratch
from texstore.descriptors.engine.planes import Scale, read_only

T = TypeVar("T")
Offset = tuple[int, int]  # rows down, columns right

WIDEST_VECTOR = 256  # the most lanes that a kernel uses
NW, N, NE, W, CENTRE, E, SW, S, SE = ((y, x) for y in (-1, 0, 1) for x in (-1, 0, 1))
RING = (NW, N, NE, E, SE, S, SW, W)
EVERY_PIXEL = Footprint(0, 0)
BITS = (1, 2, 4, 8, 16, 32, 64, 128)


class Layout:
    """Rectangles of tiles, one below the other, each with the surroundings that its pixels may read.

    Rectangle k runs from `starts[k]` to `stops[k]` in a tile of `sizes[k]`. Its surroundings are `halo` wide,
    but pass the edge of the tile by at most `pad`.
    """

    def __init__(self, sizes: np.ndarray, starts: np.ndarray, stops: np.ndarray, halo: int, pad: int) -> None:
        self.sizes, self.starts, self.stops = sizes, starts, stops
        corners, ends = np.maximum(starts - halo, -pad), np.minimum(stops + halo, sizes + pad)
        self.regions = np.concatenate([corners, ends], axis=1)
        heights, widths = (ends - corners).T
        self.width, bottoms = int(widths.max()), heights.cumsum()
        first_rows, used = bottoms - heights, int(bottoms[-1])
        # Kernels need room for one vector beside all that they reach, and in padding they read one beyond it.
        needed = used if pad else 2 * halo + math.ceil(2 * halo / self.width)
        self.rows = max(used, needed + math.ceil(WIDEST_VECTOR / self.width))
        self.lengths = heights * self.width
        self._origins = (first_rows - corners[:, 0]) * self.width - corners[:, 1]
        self._box_areas: dict[int, np.ndarray] = {}
        self._boxes: dict[tuple[int, Offset], np.ndarray] = {}

    def steps(self, offsets: Iterable[Offset]) -> tuple[int, ...]:
        return tuple([y * self.width + x for y, x in offsets])

    def box_areas(self, margin: int) -> np.ndarray:
        if (areas := self._box_areas.get(margin)) is None:
            areas = self._box_areas[margin] = self.boxes(margin)[:, 1:].prod(axis=1, dtype=np.float64)
        return areas

    def boxes(self, margin: int, offset: Offset = (0, 0)) -> np.ndarray:
        """The pixels that keep the margin, and whose partners at `offset` keep it too."""
        if (boxes := self._boxes.get((margin, offset))) is None:
            starts = np.maximum(self.starts, [margin - min(shift, 0) for shift in offset])
            stops = np.minimum(self.stops, self.sizes - [margin + max(shift, 0) for shift in offset])
            boxes = self._boxes[margin, offset] = self._between(starts, stops)
        return boxes

    @cached_property
    def unpadded_boxes(self) -> np.ndarray:
        """Each rectangle with as much of its surroundings as lies in its tile."""
        return self._between(np.maximum(self.regions[:, :2], 0), np.minimum(self.regions[:, 2:], self.sizes))

    def paste(self, plane: np.ndarray, margin: int, picture: np.ndarray) -> None:
        """Copy the first box of a plane to its place in a picture of its tile."""
        first, rows, columns = self.boxes(margin)[0]
        (y, x), (top, left) = divmod(first, self.width), np.maximum(self.starts[0], margin)
        box = plane.reshape(-1, self.width)[y : y + rows, x : x + columns]
        picture[top : top + rows, left : left + columns] = box

    def _between(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        boxes = np.empty((len(starts), 3), np.int64)
        boxes[:, 0] = self._origins + starts[:, 0] * self.width + starts[:, 1]
        boxes[:, 1:] = np.maximum(stops - starts, 0)
        return boxes


def whole_tiles(sizes: np.ndarray, halo: int, pad: int) -> Layout:
    return Layout(sizes, np.zeros_like(sizes), sizes, halo, pad)


@lru_cache(maxsize=32)
def equal_tiles(count: int, height: int, width: int, halo: int, pad: int) -> Layout:
    return whole_tiles(np.tile(np.array([height, width], np.int64), (count, 1)), halo, pad)


def crops(size: np.ndarray, area: int, halo: int, pad: int) -> Iterator[Layout]:
    """Cut one tile into rectangles of about `area`. The cuts depend on its size alone, so sums repeat."""
    height, width = size.tolist()
    side = max(math.isqrt(area), 4 * halo)
    across = math.ceil(width / max(side, area // (height + 2 * pad)))
    down = math.ceil(height / max(side, area // (width // across + 2 * pad)))
    size = size.reshape(1, 2)
    for row, column in np.ndindex(down, across):
        start, stop = (size * (row + end, column + end) // (down, across) for end in (0, 1))
        yield Layout(size, start, stop, halo, pad)


class Sheet:
    """The pixels of some grey tiles, or of a crop of one, and the steps that descriptors are made of."""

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
        """The pixels in the narrowest floats that hold them."""
        return self.convert(self.pixels, np.promote_types(self.pixels.dtype, np.float32))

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
        return self.layout.steps(offsets)

    def compare(
        self,
        test: Callable[..., None],
        offsets: Sequence[Offset] = RING,
        weights: tuple[int, ...] = BITS,
        of: tuple[Any, ...] = (),
    ) -> np.ndarray:
        """Add the weights of the neighbours that pass a test `of` these arguments, or else of the pixels."""
        codes = self.plane(np.uint8 if sum(weights) < 256 else np.uint16)
        test(*of or (self.pixels,), (self.steps(offsets), weights), codes)
        return codes

    def extreme(self, values: np.ndarray, reach: int, largest: bool) -> np.ndarray:
        """The largest value in the square around each pixel, or else the least of those and 1."""
        for step in (self.width, 1) if reach else (1,):
            result = self.plane(values.dtype)
            kernels.extreme(read_only(values), step, reach, largest, result)
            values = result
        return values

    def counted(self, footprint: Footprint) -> np.ndarray | None:
        """1 where all that a pixel may read is valid; None if that is everywhere."""
        return None if self.valid is None else self.derive(_eroded, footprint.reach)

    def pixel_count(self, footprint: Footprint) -> np.ndarray:
        return self.derive(_pixel_count, footprint)

    def over_tiles(self, function: Callable[..., np.ndarray], *arguments: Hashable) -> np.ndarray:
        """As `derive`, for sums over pixels. Where the sheet is a crop, they are those of its whole tile."""
        return self.derive(function, *arguments)

    def tile_means(
        self, footprint: Footprint, function: Callable[..., np.ndarray], *arguments: Hashable
    ) -> np.ndarray:
        """The mean over each tile's counted pixels of the plane that `derive` gives."""
        pixels, sums = self.over_tiles(_count_and_sum, footprint, function, *arguments)
        return sums / pixels

    def brightness(self) -> np.ndarray:
        """The mean of each tile's valid pixels."""
        return self.tile_means(EVERY_PIXEL, _pixels)

    def number(self, dtype: DTypeLike, *digits: tuple[np.ndarray, int]) -> np.ndarray:
        """The number with the given digits and their bases, the most significant first."""
        result = self.plane(dtype)
        kernels.number(*zip(*digits, strict=True), result)
        return result

    def add_above(self, values: np.ndarray, limits: np.ndarray, amount: int, codes: np.ndarray) -> None:
        """Add to the codes where a value is above its tile's limit."""
        kernels.add_above(values, self.layout.boxes(0), self.width, limits, amount, codes)

    def less(self, values: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Each value less its tile's amount."""
        result = self.plane(np.float64)
        kernels.rescale(values, self.layout.lengths, amounts, np.ones_like(amounts), result)
        return result


def _pixels(sheet: Sheet) -> np.ndarray:
    return sheet.pixels


def _count_and_sum(
    sheet: Sheet, footprint: Footprint, function: Callable[..., np.ndarray], *arguments: Hashable
) -> np.ndarray:
    sums = _sums(sheet, sheet.derive(function, *arguments), sheet.counted(footprint), footprint.margin)
    return np.array([sheet.pixel_count(footprint), sums])


def _eroded(sheet: Sheet, reach: int) -> np.ndarray:
    assert sheet.valid is not None
    return read_only(sheet.extreme(sheet.valid, reach, largest=False))


def _pixel_count(sheet: Sheet, footprint: Footprint) -> np.ndarray:
    if (counted := sheet.counted(footprint)) is not None:
        return _sums(sheet, counted, None, footprint.margin)
    return sheet.layout.box_areas(footprint.margin)


def _sums(sheet: Sheet, values: np.ndarray, counted: np.ndarray | None, margin: int) -> np.ndarray:
    boxes = sheet.layout.boxes(margin)
    dtype = np.uint32 if values.dtype == np.uint8 else np.float64  # no sheet has 2^24 rows
    totals = np.empty(len(boxes))
    kernels.total(values, counted, boxes, np.empty(sheet.width, dtype), totals)
    return totals
