"""Bring pixels of any type to the few that kernels are compiled for, without losing a distinction."""

import math
from dataclasses import dataclass

import numpy as np

from .tiles import Tiles

_ROOMY_EXPONENT = 400  # squares of float64 values below 2^400 can be added up without overflow


@dataclass(frozen=True)
class Scale:
    """What the values of planes mean."""

    low: float  # the value range, where the descriptor needs one
    high: float
    integers: bool  # even if they are now held as floats
    noise: float  # relative differences up to this are rounding errors, and so ties

    @property
    def ties(self) -> tuple[float, float]:
        """The absolute and the relative difference within which an interpolated sample equals a value."""
        return 1e-9 * self.integers, self.noise


@dataclass(frozen=True)
class Planes:
    """Every channel of every tile as a grey image of its own."""

    pixels: np.ndarray  # read-only, contiguous (tile × channel, y, x)
    valid: np.ndarray | None  # read-only, contiguous uint8 (tile, y, x) of 0 and 1
    sizes: np.ndarray | None  # (tile × channel, 2)
    channels: int
    scale: Scale


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles anew for read-only arrays, so kernels get those whatever the caller had."""
    view = array.view()
    view.flags.writeable = False
    return view


def as_planes(tiles: Tiles, value_range: tuple[float, float] | None, ordinal: bool) -> Planes:
    """`ordinal` says that only the order of the values matters."""
    count, channels, height, width = tiles.pixels.shape
    kind, size = tiles.pixels.dtype.kind, tiles.pixels.dtype.itemsize
    if size <= 4:
        pixels, (low, high) = _from_narrow(tiles.pixels, value_range or (0, 0))
    elif ordinal:
        pixels, (low, high) = _in_order(tiles.pixels), (0, 0)
    else:
        pixels, (low, high) = (_from_wide_floats if kind == "f" else _from_wide_integers)(tiles, value_range)
    pixels = np.require(pixels, pixels.dtype.newbyteorder("="), "CA").reshape(count * channels, height, width)
    valid = None if tiles.valid is None else read_only(np.ascontiguousarray(tiles.valid, bool).view(np.uint8))
    sizes = None if tiles.sizes is None else np.repeat(tiles.sizes.astype(np.int64), channels, axis=0)
    noise = 1.25 * 2.0**-23 if pixels.dtype == np.float32 else 2.0**-46
    return Planes(
        read_only(pixels), valid, sizes, channels, Scale(float(low), float(high), kind != "f", noise)
    )


def valid_pixels(tiles: Tiles) -> np.ndarray:
    """Where (tile, channel, y, x) is data: finite, not masked and not padding."""
    valid = np.isfinite(tiles.pixels)
    if tiles.valid is not None:
        valid &= tiles.valid[:, None].astype(bool, copy=False)
    if tiles.sizes is not None:
        heights, widths = tiles.sizes.T[:, :, None, None, None]
        valid &= np.arange(valid.shape[2])[:, None] < heights
        valid &= np.arange(valid.shape[3]) < widths
    return valid


Converted = tuple[np.ndarray, tuple[float, float]]


def _from_narrow(pixels: np.ndarray, value_range: tuple[float, float]) -> Converted:
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    if kind in "bf":
        return pixels.astype(np.uint8 if kind == "b" else np.float32, copy=False), value_range
    if size == 4:
        return pixels.astype(np.float64), value_range
    if kind == "u":
        return pixels, value_range
    half, (low, high) = 1 << (8 * size - 1), value_range
    return np.add(pixels, half, dtype=f"u{size}", casting="unsafe"), (low + half, high + half)


def _in_order(pixels: np.ndarray) -> np.ndarray:
    """Comparisons are exact in every 64-bit type, but Numba has no long double: that becomes ranks."""
    if pixels.dtype.char != np.dtype(np.longdouble).char:
        return pixels
    ranks = np.unique(pixels, return_inverse=True)[1].reshape(pixels.shape)
    return np.where(np.isfinite(pixels), ranks, np.nan)


def _from_wide_integers(tiles: Tiles, value_range: tuple[float, float] | None) -> Converted:
    """Float64 cannot tell large integers apart, but it can their distances from a nearby origin."""
    pixels, limits = tiles.pixels, np.iinfo(tiles.pixels.dtype)
    if value_range:
        start = min(max(math.floor(value_range[0]), limits.min), limits.max)
        origin, value_range = np.array(start, pixels.dtype), (value_range[0] - start, value_range[1] - start)
    else:
        origin = pixels.min((2, 3), keepdims=True, initial=limits.max, where=valid_pixels(tiles))
    below = pixels < origin
    distances = np.subtract(pixels, origin, dtype=np.uint64, casting="unsafe")
    result = np.negative(distances, out=distances, where=below).astype(np.float64)
    return np.negative(result, out=result, where=below), value_range or (0, 0)


def _from_wide_floats(tiles: Tiles, value_range: tuple[float, float] | None) -> Converted:
    """Scale by a power of two, which is exact, where sums and squares would overflow or vanish."""
    pixels = tiles.pixels
    if value_range:
        peak = np.abs(np.array(value_range, float)).max()
    else:
        where = {"axis": (2, 3), "keepdims": True, "initial": 0, "where": valid_pixels(tiles)}
        peak = np.maximum(np.max(pixels, **where), -np.min(pixels, **where))  # type: ignore[call-overload]
    exponent = np.frexp(peak)[1]
    shift = np.where(abs(exponent) > _ROOMY_EXPONENT, _ROOMY_EXPONENT - exponent, 0)
    if shift.any():
        pixels = np.ldexp(pixels, shift)
    low, high = np.ldexp(np.array(value_range, float), shift) if value_range else (0, 0)
    return pixels.astype(np.float64, copy=False), (low, high)
