"""Binary patterns of samples on circles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import DTypeLike

from texstore import kernels
from texstore.errors import UsageError

from . import exact
from .histograms import HistogramDescriptor, Pattern
from .layout import Window
from .mappings import Mapping, mapping, mapping_parameter, of_codes, runs
from .parameters import number, parameter
from .sheets import Sheet

_MOST_TABULATED = 16  # points for which every code can have a counter


def circle(
    sheet: Sheet, points: int, radius: float, dtype: DTypeLike = np.float64
) -> tuple[np.ndarray, np.ndarray]:
    offsets, weights = exact.circle(points, radius)
    return offsets[..., 0] * sheet.width + offsets[..., 1], weights.astype(dtype, copy=False)


def signs(sheet: Sheet, points: int, radius: float, limits: np.ndarray | None = None) -> np.ndarray:
    """Bit p is 1 where sample p ≥ centre; or, given `limits`, where it is at least that far from it."""
    codes = sheet.plane(np.uint8 if points <= 8 else np.uint32 if points <= 32 else np.uint64)
    if limits is None and sheet.pixels.dtype == np.uint8 and points == 8 and radius in (1, 2):
        # Here sample - centre is (m + n√2) / 2 for small whole m and n: zero, or beyond ±3e-4.
        # Float32 errs by under 1e-4, so it decides every bit exactly, at twice the speed.
        values, ties = sheet.convert(sheet.pixels, np.float32), (1.5e-4, 0.0)
    else:
        values, ties = sheet.reals, sheet.scale.ties
    kernels.signs(values, circle(sheet, points, radius, values.dtype), ties, limits, codes)
    return codes


def at_least_its_mean(
    sheet: Sheet, values: np.ndarray, means: np.ndarray, weight: int, dtype: DTypeLike
) -> np.ndarray:
    """`weight` where a value is at least its tile's mean, and else 0."""
    floor, noise = sheet.scale.ties
    limits = means - (floor + max(noise, 2.0**-40) * abs(means))  # a long sum is less exact than a sample
    passed = np.greater_equal(sheet.rows(values), sheet.per_row(limits), out=sheet.rows(sheet.plane(bool)))
    return np.multiply(passed.reshape(-1), weight, out=sheet.plane(dtype), dtype=dtype, casting="unsafe")


def pixel_values(sheet: Sheet) -> list[np.ndarray]:
    return [sheet.reals]


def joint_labels(prefix: str, first: str, second: str, third: str, points: int) -> list[str]:
    """Names for the bins of riu2 + (points + 2) · riu2 + (points + 2)² · bit."""
    labels = [*map(str, range(points + 1)), "x"]
    return [f"{prefix}_{first}{a}_{second}{b}_{third}{c}" for c in (0, 1) for b in labels for a in labels]


@cache
def _of_runs(name: str, points: int) -> Mapping:
    return of_codes(name, points, [*runs(points), 0b0101])  # the last stands for all that are not uniform


@dataclass(frozen=True)
class _OnCircle(HistogramDescriptor):
    points: int = parameter(8, number(2, 64, whole=True))
    radius: float = parameter(1, number(0.5, 256))

    @property
    def window(self) -> Window:
        return Window(math.ceil(self.radius), math.ceil(self.radius))

    def bins(self, name: str) -> Mapping:
        by_runs = self.points > 8 and name in ("u2", "riu2")
        return _of_runs(name, self.points) if by_runs else mapping(name, self.points)

    def pattern(self, sheet: Sheet, name: str) -> Pattern:
        codes, bins = signs(sheet, self.points, self.radius), self.bins(name)
        if self.points > 8 and name in ("u2", "riu2"):
            bits, codes = codes, sheet.plane(np.uint16)
            codes.fill(0)
            kernels.add_runs(bits, self.points, self.points, 1, codes)
        return Pattern(codes, len(bins.bins), None if name == "none" else bins)


@dataclass(frozen=True)
class CircularLbp(_OnCircle):
    """LBP of points interpolated on a circle; rotation invariant with mapping=riu2."""

    name = "circular_lbp"

    mapping: str = mapping_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.points > _MOST_TABULATED and self.mapping in ("none", "ri"):
            raise UsageError(
                f"{self.spec} would count {2**self.points:,} codes for each tile. "
                f"Use mapping=riu2 or mapping=u2, or at most {_MOST_TABULATED} points."
            )

    @property
    def counters(self) -> int:
        return max(len(self.bins(self.mapping).bins), 256)

    def labels(self) -> list[str]:
        return self.bins(self.mapping).names

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        yield self.pattern(sheet, self.mapping)


class Lbpv(_OnCircle):
    """LBP variance: rotation-invariant LBP in which each pixel weighs as much as its local contrast."""

    name = "lbpv"
    needs_range = True
    sheet_area = 1 << 16

    def labels(self) -> list[str]:
        return self.bins("riu2").names

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        sums, variances, span = (
            sheet.plane(np.float64),
            sheet.plane(np.float64),
            sheet.scale.high - sheet.scale.low,
        )
        kernels.rises(sheet.reals, circle(sheet, self.points, self.radius), sums, variances)
        sums *= sums
        sums *= 1 / self.points
        variances -= sums
        np.abs(variances, out=variances)  # rounding can take a zero below zero
        variances *= (255 / span) * (255 / span) / self.points if span else 0
        yield self.pattern(sheet, "riu2")._replace(weights=variances)


def _magnitude_sums(sheet: Sheet, points: int, radius: int) -> list[np.ndarray]:
    sums = sheet.plane(np.float64)
    kernels.rises(sheet.reals, circle(sheet, points, radius), sums, None)
    return [sums]


class Clbp(HistogramDescriptor):
    """Completed LBP: signs, magnitudes and centre together, on three circles."""

    name = "clbp"
    window = Window(3, 3)
    sheet_area = 1 << 16
    circles = ((8, 1), (16, 2), (24, 3))

    def labels(self) -> list[str]:
        return [label for points, r in self.circles for label in joint_labels(f"r{r}", "s", "m", "c", points)]

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        [brightness] = sheet.tile_means(Window(0, 0), pixel_values)
        for points, radius in self.circles:
            window, bins, limits = Window(radius, radius), points + 2, sheet.plane(np.float64)
            [magnitude] = sheet.tile_means(window, _magnitude_sums, points, radius) / points
            sheet.rows(limits)[:] = sheet.per_row(magnitude * (1 - 2.0**-40))
            codes = at_least_its_mean(sheet, sheet.reals, brightness, bins * bins, np.uint16)
            kernels.add_runs(signs(sheet, points, radius), points, 1, 1, codes)
            kernels.add_runs(signs(sheet, points, radius, limits), points, 1, bins, codes)
            yield Pattern(codes, 2 * bins * bins, window=window)
