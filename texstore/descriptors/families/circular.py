"""Binary patterns of samples on circles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from texstore import kernels
from texstore.descriptors.base import Footprint
from texstore.descriptors.engine.circles import (
    SUM_NOISE,
    Sampling,
    joint_names,
    just_below,
    run_numbers,
)
from texstore.descriptors.engine.histograms import HistogramDescriptor, Pattern
from texstore.descriptors.engine.mappings import Mapping, mapping, mapping_parameter, of_codes, runs
from texstore.descriptors.engine.sheets import Sheet
from texstore.descriptors.parameters import number, parameter
from texstore.errors import UsageError

_MOST_TABULATED = 16  # points for which every code can have a counter


@cache
def _of_runs(name: str, points: int) -> Mapping:
    return of_codes(name, points, [*runs(points), 0b0101])  # the last stands for all that are not uniform


@dataclass(frozen=True)
class _OnCircle(HistogramDescriptor):
    points: int = parameter(8, number(2, 64, whole=True))
    radius: float = parameter(1, number(0.5, 256))

    @property
    def footprint(self) -> Footprint:
        return Footprint(math.ceil(self.radius), math.ceil(self.radius))

    def by_runs(self, name: str) -> bool:
        """Whether to number the run of each pixel, because there are too many codes to map the histogram."""
        return self.points > 8 and name in ("u2", "riu2")

    def bins(self, name: str) -> Mapping:
        return (_of_runs if self.by_runs(name) else mapping)(name, self.points)

    def pattern(self, sheet: Sheet, bits: np.ndarray, name: str) -> Pattern:
        codes = run_numbers(sheet, bits, self.points, turns=self.points) if self.by_runs(name) else bits
        return Pattern(codes, len(self.bins(name).bins), None if name == "none" else self.bins(name))


@dataclass(frozen=True)
class CircularLbp(_OnCircle):
    """LBP of points interpolated on a circle; rotation invariant with mapping=riu2.

    Each sample gives a bit: whether it is at least as bright as the centre. The features are the histogram of
    these codes.

    Args:
        points: How many samples lie on the circle.
        radius: Its radius in pixels, which sets the scale of the texture that is seen.
        mapping: Which codes share a bin, as for `lbp`.

    Reference:
        T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution gray-scale and rotation invariant texture
        classification with local binary patterns", IEEE Transactions on Pattern Analysis and Machine
        Intelligence 24(7), 2002.
    """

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

    def names(self) -> list[str]:
        return self.bins(self.mapping).names

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        circle = self.points, self.radius
        yield self.pattern(sheet, Sampling.for_comparing(sheet, *circle).signs(*circle), self.mapping)


class Lbpv(_OnCircle):
    """LBP variance: rotation-invariant LBP in which each pixel weighs as much as its local contrast.

    A pixel adds the variance of its samples to its bin, so strong patterns count for more than faint ones.

    Args:
        points: How many samples lie on the circle.
        radius: Its radius in pixels, which sets the scale of the texture that is seen.

    Reference:
        Z. Guo, L. Zhang and D. Zhang, "Rotation invariant texture classification using LBP variance (LBPV)
        with global matching", Pattern Recognition 43(3), 2010.
    """

    name = "lbpv"
    needs_range = True
    sheet_area = 1 << 18

    def names(self) -> list[str]:
        return self.bins("riu2").names

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        variances, span = sheet.plane(np.float64), sheet.scale.span
        bits = Sampling(sheet).signs(self.points, self.radius, variances=variances)
        unit = (255 / span) * (255 / span) if span else 0
        yield self.pattern(sheet, bits, "riu2")._replace(weights=variances, unit=unit)


def _signs_and_distances(sheet: Sheet, points: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
    distances = sheet.plane(np.float64)
    return run_numbers(sheet, Sampling(sheet).signs(points, radius, distances), points), distances


def _distances(sheet: Sheet, points: int, radius: int) -> np.ndarray:
    return sheet.derive(_signs_and_distances, points, radius)[1]


def _magnitudes(sheet: Sheet, points: int, radius: int) -> np.ndarray:
    means, sampling = sheet.tile_means(Footprint(radius, radius), _distances, points, radius), Sampling(sheet)
    floors, codes = sheet.less(sheet.reals, means * (1 - SUM_NOISE)), sampling.bits(points)
    kernels.magnitudes(sheet.reals, sampling.circle(points, radius), sheet.scale.noise, floors, codes)
    return run_numbers(sheet, codes, points)


class Clbp(HistogramDescriptor):
    """Completed LBP: signs, magnitudes and centre together, on three circles.

    For each circle it counts jointly which samples are at least the centre, which differ from it by at least
    the tile's mean difference, and whether the centre is at least the tile's mean. It is robust to rotation.

    Reference:
        Z. Guo, L. Zhang and D. Zhang, "A completed modeling of local binary pattern operator for texture
        classification", IEEE Transactions on Image Processing 19(6), 2010.
    """

    name = "clbp"
    footprint = Footprint(3, 3)
    sheet_area = 1 << 18
    circles = ((8, 1), (16, 2), (24, 3))

    def names(self) -> list[str]:
        return [name for points, radius in self.circles for name in joint_names(radius, points, *"smc")]

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        limits = just_below(sheet, sheet.brightness())
        for points, radius in self.circles:
            bins, (signs, _) = points + 2, sheet.derive(_signs_and_distances, points, radius)
            codes = sheet.number(np.uint16, (_magnitudes(sheet, points, radius), bins), (signs, bins))
            sheet.add_above(sheet.pixels, limits, bins * bins, codes)
            yield Pattern(codes, 2 * bins * bins, footprint=Footprint(radius, radius))
