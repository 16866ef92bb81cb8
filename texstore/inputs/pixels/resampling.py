"""Reading an image at another resolution, a crop at a time.

The filter is Lanczos' of three lobes, widened by the reduction. A pixel's weights follow from its place in
the page and are summed in one order, so its value is the same in whichever crop it is read.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple, Self

import numpy as np

from texstore.errors import InputError
from texstore.inputs.images import Crop, Picture, Position, Stored, both, upright

_MOST_ENLARGEMENT = 1.05  # scanners that are sold as 0.5 µm differ by a few percent
_ROUNDING = 1.02  # a level this much coarser than what is wanted still serves
_LOBES = 3
_SAMPLES_AT_ONCE = 1 << 22
_MOST_COLUMNS_AT_ONCE = 1 << 12


class _Axis(NamedTuple):
    length: int  # of the level
    step: float  # the level's pixels to one that is read

    def weights(self, wanted: slice, dtype: Any) -> tuple[Any, slice]:
        """The sparse matrix that makes these pixels from some of the level's, and which those are."""
        from scipy.sparse import csr_array

        if self.step == 1:
            taps, weights = np.arange(wanted.start, wanted.stop)[:, None], np.ones((_length(wanted), 1))
        else:
            width = max(self.step, 1)
            centres = (np.arange(wanted.start, wanted.stop)[:, None] + 0.5) * self.step - 0.5
            centres = np.minimum(centres, self.length - 0.5)  # a level may lack the page's last pixels
            reach = math.ceil(_LOBES * width)
            taps = np.floor(centres).astype(np.int64) + np.arange(1 - reach, reach + 1)
            distances = (taps - centres) / width
            counts = (abs(distances) < _LOBES) & (taps >= 0) & (taps < self.length)
            weights = np.sinc(distances) * np.sinc(distances / _LOBES) * counts
            weights /= weights.sum(axis=1, keepdims=True)
        taps = taps.clip(0, self.length - 1)
        first, starts = int(taps.min()), np.arange(len(taps) + 1) * taps.shape[1]
        matrix = csr_array((weights.astype(dtype).ravel(), taps.ravel() - first, starts))
        return matrix, slice(first, int(taps.max()) + 1)


class Resampling(NamedTuple):
    """How an upright image of another size is made from one level of a pyramid."""

    level: Stored
    size: tuple[int, int]
    down: _Axis
    across: _Axis

    @classmethod
    def of(cls, image: Stored, mpp: float) -> Self:
        """To so many microns a pixel, from the smallest level that has the detail."""
        if image.spacing is None:
            raise InputError(
                "it states no resolution in microns, which `mpp=` needs. A setting for print, such as 72 or "
                "300 dpi, is none. Save it as a TIFF with its pixel size, or leave out `mpp=`."
            )
        if (coarsest := max(image.spacing)) > mpp * _MOST_ENLARGEMENT:
            raise InputError(
                f"it has {coarsest:.4g} microns a pixel, and enlarging it to `mpp={mpp:g}` would invent "
                f"texture. Use `mpp={coarsest:.4g}` or more."
            )
        down, across = image.spacing
        height, width = (max(1, round(side / mpp)) for side in (image.height * down, image.width * across))
        fine_enough = [
            level
            for level in image.levels
            if down * _reduction(image.height, level.height) <= mpp * _ROUNDING
            and across * _reduction(image.width, level.width) <= mpp * _ROUNDING
        ]
        return cls.to_size(image, upright(image, (height, width)), fine_enough)

    @classmethod
    def to_size(cls, image: Stored, size: tuple[int, int], levels: Sequence[Stored] = ()) -> Self:
        own = image.at_smallest(levels)
        sides = (upright(image, (each.height, each.width)) for each in (image, own))
        down, across = (
            _Axis(length, full / wanted / _reduction(full, length))
            for full, length, wanted in zip(*sides, size, strict=True)
        )
        return cls(own, size, down, across)

    @property
    def block(self) -> tuple[int, int]:
        """The smallest crop that decodes alone."""
        rows, columns = (
            side if block >= axis.length else min(side, math.ceil(block / axis.step))
            for block, axis, side in zip(self._level_block, (self.down, self.across), self.size, strict=True)
        )
        return rows, columns

    @property
    def _level_block(self) -> tuple[int, int]:
        return upright(self.level, self.level.block or (self.level.height, self.level.width))

    def read(self, decode: Callable[[Crop], Picture], crop: Crop, channels: int, dtype: np.dtype) -> Picture:
        """A crop of the result. `decode` gives one of the upright level, with these channels and this type.

        Invalid pixels lend no value to any other. A pixel is valid if most of its weight is on valid ones.
        """
        size = _length(crop[0]), _length(crop[1])
        pixels, valid = np.empty((channels, *size), dtype), np.ones(size, bool)
        work = np.float32 if dtype.itemsize <= 2 else np.float64
        is_banded = self._level_block[1] >= self.across.length
        columns = max(
            1, size[1] if is_banded else min(size[1], int(_MOST_COLUMNS_AT_ONCE / self.across.step))
        )
        rows = max(1, int(2 * _SAMPLES_AT_ONCE / (channels * columns * self.down.step)))
        for (to_rows, of_rows), (to_columns, of_columns) in product(
            _runs(crop[0], rows), _runs(crop[1], columns)
        ):
            sums, gaps = self._filtered(decode, (of_rows, of_columns), channels, work)
            if gaps is not None:
                valid[to_rows, to_columns] = gaps < 0.5
                sums /= np.maximum(1 - gaps, 0.5)
            pixels[:, to_rows, to_columns] = _within(sums, dtype)
        return Picture(pixels, both(None, valid))

    def _filtered(
        self, decode: Callable[[Crop], Picture], crop: Crop, channels: int, work: Any
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The weighted sums of the valid pixels, and the weight of the others if there are any."""
        (down, rows), (across, columns) = self.down.weights(crop[0], work), self.across.weights(crop[1], work)
        narrowed = np.zeros((channels + 1, _length(rows), across.shape[0]), work)
        block = self._level_block[0]
        step = block * max(1, _SAMPLES_AT_ONCE // (channels * _length(columns) * block))
        edges = [rows.start, *range(rows.start // step * step + step, rows.stop, step), rows.stop]
        for top, bottom in pairwise(edges):
            pixels, valid = decode((slice(top, bottom), columns))
            planes = pixels if valid is None else [*np.where(valid, pixels, 0), ~valid]
            for plane, result in zip(
                planes, narrowed[:, top - rows.start : bottom - rows.start], strict=False
            ):
                result[:] = (across @ np.ascontiguousarray(plane.T, work)).T
        sums = np.stack([down @ plane for plane in narrowed[:-1]])
        return sums, down @ narrowed[-1] if narrowed[-1].any() else None


def resized_position(position: Position, full_size: tuple[int, int], size: tuple[int, int]) -> Position:
    down, across = np.divide(full_size, size).tolist()
    transform = position.transform and tuple(np.multiply(position.transform, [across, down, 1] * 2).tolist())
    points = tuple((column / across, row / down, *ground) for column, row, *ground in position.control_points)
    return Position(transform, position.crs, points)


def _reduction(full: int, length: int) -> float:
    """A level's sides are rounded, so a whole factor that explains them is the true one."""
    factor = max(1, round(full / length))
    return factor if abs(full / factor - length) < 1 else full / length


def _length(span: slice) -> int:
    return int(span.stop - span.start)


def _runs(span: slice, most: int) -> Iterator[tuple[slice, slice]]:
    """Parts of a span: counted from its start, and as it is itself."""
    for start in range(span.start, span.stop, most):
        stop = min(start + most, span.stop)
        yield slice(start - span.start, stop - span.start), slice(start, stop)


def _within(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The filter overshoots at edges, which must not wrap round or overflow."""
    if dtype.kind == "f":
        return np.asarray(values.clip(np.finfo(dtype).min, np.finfo(dtype).max))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(
        np.rint(values).clip(low, high if float(high) == high else np.nextafter(float(high), 0))
    )
