"""The one loop that runs descriptors made of kernels. Small tiles share a sheet; a large one takes many."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from texstore import kernels
from texstore.descriptors.base import GreyDescriptor
from texstore.descriptors.engine import scratch
from texstore.descriptors.engine.planes import Planes, as_planes, read_only
from texstore.descriptors.engine.sheets import Layout, Sheet, crops, equal_tiles, whole_tiles
from texstore.descriptors.tiles import Tiles
from texstore.stopping import raise_if_stopped

_MOST_COUNTERS = 1 << 20  # for the tiles of one sheet
_MOST_UNCUT = 1 << 19  # pixels; the means of a tile in crops cost a second pass


class Needs(NamedTuple):
    """What a descriptor asks of its sheets."""

    area: int  # pixels on a sheet
    crop_area: int  # of a large tile; it orders the sums of floats, so another may change the values
    most_tiles: int
    halo: int  # how far from a counted pixel it reads
    pad: int  # how far beyond the tile it reads
    mirror: bool  # whether the edge is mirrored there, or repeated

    def padded_area(self, height: Any, width: Any) -> Any:
        return (height + 2 * self.pad) * (width + 2 * self.pad)


class Batch:
    """Some of the planes, to be described together: either on one sheet, or a single one in crops."""

    def __init__(
        self, planes: Planes, needs: Needs, chosen: np.ndarray, layouts: list[Layout], in_place: bool = False
    ) -> None:
        self.planes, self.needs, self.chosen, self.layouts = planes, needs, chosen, layouts
        self.whole = Sheet(*self._load(layouts[0], in_place)) if len(layouts) == 1 else None
        self.in_order = in_place or bool((chosen[1:] - chosen[:-1] == 1).all())
        self.sums: dict[Hashable, np.ndarray] = {}

    def sheets(self) -> Iterator[Sheet]:
        for layout in self.layouts:
            yield self.whole or _Crop(self, *self._load(layout))

    def total(self, measure: Callable[[Sheet], Sequence[Any]]) -> list[Any]:
        """Add up, item by item, what `measure` finds on each sheet."""
        sheets = self.sheets()
        totals = list(measure(next(sheets)))
        for sheet in sheets:
            totals = [total + item for total, item in zip(totals, measure(sheet), strict=True)]
        return totals

    def _load(self, layout: Layout, in_place: bool = False) -> tuple:
        """The arguments of a sheet."""
        pixels = self._flat(self.planes.pixels, self.chosen, layout, in_place)
        return pixels, self._validity(pixels, layout, in_place), layout, self.planes.scale

    def _validity(self, pixels: np.ndarray, layout: Layout, in_place: bool) -> np.ndarray | None:
        """Non-zero where pixels are valid, or None if all are. Pillow's True is the byte 255."""
        masks, channels, valid = self.planes.valid, self.planes.channels, None
        if masks is not None:
            valid = self._flat(masks, self.chosen // channels, layout, in_place and channels == 1).view(bool)
        if not self.planes.scale.integers:
            finite = np.isfinite(pixels, out=scratch.empty(len(pixels), bool))
            valid = finite if valid is None else np.logical_and(finite, valid, out=finite)
        return None if valid is None or valid.all() else valid.view(np.uint8)

    def _flat(self, tiles: np.ndarray, numbers: np.ndarray, layout: Layout, in_place: bool) -> np.ndarray:
        if in_place:
            return tiles[numbers[0] : numbers[-1] + 1].reshape(-1)
        rows = scratch.table(layout.rows, layout.width, tiles.dtype)
        kernels.gather(tiles, numbers, layout.sizes, layout.regions, self.needs.mirror, rows)
        return read_only(rows.reshape(-1))


class _Crop(Sheet):
    """A crop of a large tile. Its tile means come from a pass over all the crops."""

    def __init__(self, tile: Batch, *sheet: Any) -> None:
        super().__init__(*sheet)
        self.tile = tile

    def over_tiles(self, function: Callable[..., np.ndarray], *arguments: Hashable) -> np.ndarray:
        if (key := (function, *arguments)) not in self.tile.sums:
            [self.tile.sums[key]] = self.tile.total(lambda crop: [function(crop, *arguments)])
        return self.tile.sums[key]


def batches(planes: Planes, needs: Needs) -> Iterator[Batch]:
    """Every plane, once."""
    count, height, width = planes.pixels.shape
    if planes.sizes is None or (planes.sizes == planes.sizes[0]).all():
        size = (height, width) if planes.sizes is None else planes.sizes[0].tolist()
        if needs.padded_area(*size) <= _MOST_UNCUT:
            yield from _of_one_size(planes, needs, *size)
            return
    sizes = np.tile([height, width], (count, 1)) if planes.sizes is None else planes.sizes
    large = needs.padded_area(*sizes.T) > _MOST_UNCUT
    yield from _of_mixed_sizes(planes, needs, sizes, np.flatnonzero(~large))
    for number in np.flatnonzero(large):
        layouts = crops(sizes[number], needs.crop_area, needs.halo, needs.pad)
        yield Batch(planes, needs, np.array([number]), list(layouts))


def _of_one_size(planes: Planes, needs: Needs, height: int, width: int) -> Iterator[Batch]:
    count = len(planes.pixels)
    step = min(max(needs.area // needs.padded_area(height, width), 1), needs.most_tiles)
    unpadded = not needs.pad and planes.pixels.shape[1:] == (height, width)
    for start in range(0, count, step):
        chosen = np.arange(start, min(start + step, count))
        layout = equal_tiles(len(chosen), height, width, needs.halo, needs.pad)
        yield Batch(planes, needs, chosen, [layout], unpadded and layout.rows == len(chosen) * height)


def _of_mixed_sizes(planes: Planes, needs: Needs, sizes: np.ndarray, numbers: np.ndarray) -> Iterator[Batch]:
    """Tiles of about one width share a sheet, so that next to no padding is computed."""
    numbers = numbers[np.argsort(-sizes[numbers, 1], kind="stable")]
    heights, widths = (sizes[numbers] + 2 * needs.pad).T
    bottoms, start = heights.cumsum(), 0
    while start < len(numbers):
        last_row = bottoms[start] - heights[start] + needs.area // widths[start]
        stop = min(max(int(bottoms.searchsorted(last_row, "right")), start + 1), start + needs.most_tiles)
        chosen, start = numbers[start:stop], stop
        layout = whole_tiles(sizes[chosen], needs.halo, needs.pad)
        yield Batch(planes, needs, chosen, [layout])


class CompiledDescriptor(GreyDescriptor):
    """A descriptor made of kernels. It sees only sheets, whatever the tiles' type, size and channels."""

    ordinal: ClassVar[bool] = False  # whether it only ever compares one pixel with another
    mirror: ClassVar[bool] = False  # beyond the tile's edge; otherwise the edge is repeated
    sheet_area: ClassVar[int] = 1 << 20  # fewer pixels for those that keep many planes in the cache

    @abstractmethod
    def codes(self, sheet: Sheet) -> np.ndarray:
        """The plane of its codes; the first, if it has several."""

    @abstractmethod
    def describe(self, batch: Batch, normalize: bool, features: np.ndarray) -> np.ndarray:
        """Write a row of `features` for each tile, and return each tile's number of counted pixels."""

    @property
    def pair_distance(self) -> int:
        """How far apart the pixels are whose codes it pairs."""
        return 0

    @property
    def counters(self) -> int:
        """About how many counters a tile needs at once."""
        return max(self.length(), 256)

    @property
    def min_size(self) -> int:
        return super().min_size + self.pair_distance

    def fill_channels(self, tiles: Tiles, normalize: bool, features: np.ndarray) -> np.ndarray:
        planes, pixels = as_planes(tiles, self.ordinal), np.empty(len(features))
        for batch in batches(planes, self.needs(planes)):
            raise_if_stopped()
            chosen = batch.chosen
            if batch.in_order:
                pixels[chosen] = self.describe(batch, normalize, features[chosen[0] : chosen[-1] + 1])
            else:
                rows = np.empty((len(chosen), features.shape[1]), np.float32)
                pixels[chosen] = self.describe(batch, normalize, rows)
                features[chosen] = rows
        return pixels

    def draw_codes(self, tile: Tiles) -> np.ndarray:
        planes = as_planes(tile, self.ordinal)
        [batch], picture = batches(planes, self.needs(planes)), np.zeros(planes.pixels.shape[1:], np.int32)
        for sheet in batch.sheets():
            codes, counted = self.codes(sheet), sheet.counted(self.footprint)
            sheet.layout.paste(codes if counted is None else codes * counted, self.footprint.margin, picture)
        return picture

    def needs(self, planes: Planes) -> Needs:
        margin, reach = self.footprint
        return Needs(
            area=self.sheet_area,
            crop_area=self.sheet_area,
            most_tiles=max(_MOST_COUNTERS // self.counters, 1),
            halo=reach + self.pair_distance,
            pad=reach - margin,
            mirror=self.mirror,
        )
