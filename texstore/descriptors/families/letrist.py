"""Locally encoded transform feature histogram."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from texstore import kernels
from texstore.descriptors.base import Footprint
from texstore.descriptors.engine import scratch, weights
from texstore.descriptors.engine.histograms import HistogramDescriptor, Pattern
from texstore.descriptors.engine.sheets import EVERY_PIXEL, Sheet

_SIGMAS = (1, 2, 4)
_FILTERED = Footprint(0, 3 * max(_SIGMAS))
_NOISE = 1e-9  # below this, a response to a z-scored image is rounding error


def _spread(sheet: Sheet) -> np.ndarray:
    """Each tile's number of valid pixels, and the sums of their deviations and of the squares of those."""
    boxes, valid = sheet.layout.boxes(0), sheet.counted(EVERY_PIXEL)
    sums, columns = np.empty((2, len(boxes))), np.empty((2, sheet.width))
    kernels.spread(sheet.pixels, valid, boxes, sheet.brightness(), columns, sums)
    return np.array([sheet.pixel_count(EVERY_PIXEL), *sums])


def _scaled(sheet: Sheet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels on about the scale of their z-scores, and each tile's mean and noise on that scale.

    No code depends on the gain, so a power of two stands in for the deviation, and rounds nothing.
    """
    pixels, error, squares = sheet.over_tiles(_spread)
    variance = (squares - error * (error / pixels)) / (pixels - 1)  # zero for a constant, despite rounding
    deviations, exponents = np.frexp(np.sqrt(np.where(variance > 0, variance, 0)))
    factors = np.where(variance > 0, np.ldexp(1.0, -exponents), 0)
    values = sheet.plane(np.promote_types(sheet.pixels.dtype, np.float32))
    kernels.rescale(sheet.pixels, sheet.layout.lengths, np.zeros_like(factors), factors, values)
    return values, sheet.brightness() * factors, _NOISE * deviations


def _shapes(sheet: Sheet, sigma: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
    """What `kernels.shapes` finds, and each tile's totals of g and d."""
    (values, means, noises), boxes = sheet.derive(_scaled), sheet.layout.boxes(0)
    shapes = tuple(sheet.plane(dtype) for dtype in (np.float32, np.float32, np.uint8))
    strip = scratch.empty(4 * 16 * (int(boxes[:, 1].max()) + 6 * sigma + 1), np.float32)
    totals = np.zeros((2, len(boxes)))
    counted, taps = sheet.counted(_FILTERED), weights.gaussian(sigma)
    kernels.shapes(values, counted, boxes, sheet.width, taps, means, noises, strip, shapes, totals)
    return shapes, totals


def _strengths(sheet: Sheet) -> np.ndarray:
    """Each tile's number of counted pixels, and their totals of g and d at each scale."""
    return np.vstack([sheet.pixel_count(_FILTERED), *(sheet.derive(_shapes, sigma)[1] for sigma in _SIGMAS)])


class Letrist(HistogramDescriptor):
    """Locally encoded transform feature histogram: shapes of Gaussian derivatives, robust to rotation.

    At three scales it codes whether the slope and the curvature are strong, whether the surface is a cap, a
    saddle or a cup, and how curvature compares with slope. It counts these codes jointly across scales.

    Reference:
        T. Song, H. Li, F. Meng, Q. Wu and J. Cai, "LETRIST: locally encoded transform feature histogram for
        rotation-invariant texture classification", IEEE Transactions on Circuits and Systems for Video
        Technology 28(7), 2018.
    """

    name = "letrist"
    revision = 2
    footprint = _FILTERED
    sheet_area = 3 << 17

    def names(self) -> list[str]:
        joint = ["g{}{}_d{}{}_s{}{}".format(*digits) for digits in product(*["01"] * 4, "012", "012")]
        names = [f"sigma{fine}{coarse}_{name}" for fine, coarse in pairwise(_SIGMAS) for name in joint]
        return names + [f"ratio_{''.join(ratios)}" for ratios in product("01234", repeat=3)]

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        totals = sheet.over_tiles(_strengths)
        limits = (2 * totals[1:] / totals[0]).astype(np.float32).reshape(len(_SIGMAS), 2, -1)
        shapes = tuple(sheet.derive(_shapes, sigma)[0] for sigma in _SIGMAS)
        codes = tuple(sheet.plane(np.uint8) for _ in range(3))
        kernels.shape_codes(shapes, sheet.layout.boxes(0), sheet.width, limits, codes)
        yield from map(Pattern, codes, (144, 144, 125))
