"""Locally encoded transform feature histogram."""

from collections.abc import Iterator
from itertools import pairwise, product

import numpy as np

from texstore import kernels

from . import exact, scratch
from .circular import pixel_values
from .histograms import HistogramDescriptor, Pattern
from .layout import Window
from .sheets import Sheet

_SIGMAS = (1, 2, 4)
_EVERY_PIXEL, _FILTERED = Window(0, 0), Window(0, 12)


def _deviations(sheet: Sheet) -> list[np.ndarray]:
    [mean] = sheet.tile_means(_EVERY_PIXEL, pixel_values)
    deviations = sheet.plane(np.float64)
    np.subtract(sheet.rows(sheet.reals), sheet.per_row(mean), out=sheet.rows(deviations))
    return [deviations, np.multiply(deviations, deviations, out=sheet.plane(np.float64))]


def _z_scores(sheet: Sheet) -> np.ndarray:
    """The deviations' own mean is the rounding error of the first, so that a constant tile gives zeros."""
    pixels, error, squares = sheet.tile_sums(_EVERY_PIXEL, _deviations)
    variance = (squares - error * (error / pixels)) / (pixels - 1)
    factor = np.where(variance > 0, 1 / np.sqrt(variance), 0)
    scores = sheet.rows(sheet.plane(np.float64))
    np.subtract(sheet.rows(sheet.derive(_deviations)[0]), sheet.per_row(error / pixels), out=scores)
    scores *= sheet.per_row(factor)
    return scores.reshape(-1)


def _shapes(sheet: Sheet, sigma: int) -> tuple[np.ndarray, ...]:
    result = tuple(sheet.plane(dtype) for dtype in (np.float64, np.float64, np.uint8, np.uint8))
    buffers = scratch.empty(4096, np.float64), scratch.empty(4096, np.float64)
    kernels.shapes(
        sheet.derive(_z_scores), sheet.layout.boxes(0), sheet.width, exact.gaussian(sigma), buffers, result
    )
    return result


def _strengths(sheet: Sheet, sigma: int) -> tuple[np.ndarray, ...]:
    return sheet.derive(_shapes, sigma)[:2]


def _strong(sheet: Sheet, sigma: int) -> Iterator[np.ndarray]:
    """γ and δ: 1 where g and d are over twice their means."""
    for plane, means in zip(
        _strengths(sheet, sigma), sheet.tile_means(_FILTERED, _strengths, sigma), strict=True
    ):
        flags = sheet.plane(np.uint8)
        np.greater(sheet.rows(plane), sheet.per_row(2 * means), out=sheet.rows(flags).view(bool))
        yield flags


def _number(sheet: Sheet, *digits: tuple[np.ndarray, int]) -> np.ndarray:
    """The number with the given digits and their bases, the most significant first."""
    result = sheet.convert(digits[0][0], np.uint8)
    for digit, base in digits[1:]:
        result *= base
        result += digit
    return result


class Letrist(HistogramDescriptor):
    """Locally encoded transform feature histogram: shapes of Gaussian derivatives, robust to rotation."""

    name = "letrist"
    window = _FILTERED
    sheet_area = 1 << 16

    def labels(self) -> list[str]:
        joint = list(product("01", "01", "01", "01", "012", "012"))
        names = [
            "sigma{}{}_g{}{}_d{}{}_s{}{}".format(*pair, *bin_) for pair in pairwise(_SIGMAS) for bin_ in joint
        ]
        return names + [f"ratio_{''.join(ratios)}" for ratios in product("01234", repeat=3)]

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        scales = [(*_strong(sheet, sigma), *sheet.derive(_shapes, sigma)[2:]) for sigma in _SIGMAS]
        for fine, coarse in pairwise(scales):
            digits = [(scale[k], base) for k, base in enumerate((2, 2, 3)) for scale in (fine, coarse)]
            yield Pattern(_number(sheet, *digits), 144)
        yield Pattern(_number(sheet, *((scale[3], 5) for scale in scales)), 125)
