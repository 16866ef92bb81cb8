"""Median robust extended LBP."""

from collections.abc import Iterator

import numpy as np

from texstore import kernels
from texstore.descriptors.base import Footprint
from texstore.descriptors.engine import scratch
from texstore.descriptors.engine.circles import Sampling, joint_names, just_below
from texstore.descriptors.engine.compiled import Needs
from texstore.descriptors.engine.histograms import HistogramDescriptor, Pattern
from texstore.descriptors.engine.planes import Planes
from texstore.descriptors.engine.sheets import Sheet

_RADII = (2, 4, 6, 8)


def _median(sheet: Sheet, side: int) -> np.ndarray:
    result, strip = sheet.plane(sheet.pixels.dtype), scratch.empty(16 * side * 64, sheet.pixels.dtype)
    kernels.median(sheet.pixels, sheet.width, max(_RADII) // 2, tuple(range(side)), strip, result)
    return result


class Mrelbp(HistogramDescriptor):
    """Median robust extended LBP: patterns of local medians at four scales, robust to noise and rotation.

    At each radius it counts jointly which medians on the circle are at least their mean, which are at least
    those on the circle inside, and whether the centre is at least the tile's mean.

    Reference:
        L. Liu, S. Lao, P. W. Fieguth, Y. Guo, X. Wang and M. Pietikäinen, "Median robust extended local
        binary pattern for texture classification", IEEE Transactions on Image Processing 25(3), 2016.
    """

    name = "mrelbp"
    footprint = Footprint(8, 12)
    mirror = True
    sheet_area = 1 << 19

    def names(self) -> list[str]:
        return [name for radius in _RADII for name in joint_names(radius, 8, "ni", "rd", "ci")]

    def needs(self, planes: Planes) -> Needs:
        needs = super().needs(planes)
        return needs if planes.pixels.dtype.kind == "u" else needs._replace(crop_area=50_000)

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        sampling, boxes = Sampling.for_comparing(sheet, 8, max(_RADII)), sheet.layout.boxes(min(_RADII))
        medians = tuple(sheet.derive(_median, radius + 1) for radius in _RADII)
        circles = tuple(sampling.circle(8, radius) for radius in _RADII)
        labels = tuple(sheet.plane(np.uint8) for _ in _RADII)
        kernels.rings(medians, circles, sheet.scale.noise, boxes, sheet.width, labels)
        for radius, label in zip(_RADII, labels, strict=True):
            footprint = Footprint(radius, 3 * radius // 2)
            means = sheet.tile_means(footprint, _median, 3)
            sheet.add_above(medians[0], just_below(sheet, means), 100, label)
            yield Pattern(label, 200, footprint=footprint)
