"""Median robust extended LBP."""

from collections.abc import Iterator

import numpy as np

from texstore import kernels

from . import scratch
from .circular import at_least_its_mean, circle, joint_labels
from .histograms import HistogramDescriptor, Pattern
from .layout import Window
from .planes import read_only
from .sheets import Sheet


def _keys(sheet: Sheet) -> tuple[np.ndarray, np.ndarray | None]:
    """Unsigned integers in the order of the pixels, and for ranks the value of each."""
    if sheet.pixels.dtype.kind == "u":
        return sheet.pixels, None
    values, ranks = np.unique(sheet.pixels, return_inverse=True)
    return read_only(sheet.convert(ranks, np.min_scalar_type(len(values) - 1))), values.astype(np.float64)


def _median(sheet: Sheet, side: int) -> list[np.ndarray]:
    (keys, values), around = sheet.derive(_keys), range(-(side // 2), side // 2 + 1)
    steps = np.array(sheet.steps([(y, x) for y in around for x in around if y or x]))
    result, votes = sheet.plane(keys.dtype), scratch.empty(2048, keys.dtype)
    kernels.median(keys, steps, int(keys.max()).bit_length(), votes, result)
    if values is None:
        return [sheet.convert(result, np.float64)]
    return [values.take(result, out=sheet.plane(np.float64), mode="clip")]


class Mrelbp(HistogramDescriptor):
    """Median robust extended LBP: patterns of local medians at four scales, robust to noise and rotation."""

    name = "mrelbp"
    window = Window(8, 12)
    mirror = True
    sheet_area = 1 << 16
    radii = (2, 4, 6, 8)

    def labels(self) -> list[str]:
        return [label for radius in self.radii for label in joint_labels(f"r{radius}", "ni", "rd", "ci", 8)]

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        [centres] = sheet.derive(_median, 3)
        inner = centres, circle(sheet, 8, 0)
        for radius in self.radii:
            window, around, across = (
                Window(radius, 3 * radius // 2),
                sheet.plane(np.uint8),
                sheet.plane(np.uint8),
            )
            outer = centres if radius == 2 else _median(sheet, radius + 1)[0], circle(sheet, 8, radius)
            kernels.two_rings(
                outer, inner, sheet.scale.ties, scratch.empty(8 * 512, np.float64), (around, across)
            )
            codes = at_least_its_mean(sheet, centres, sheet.tile_means(window, _median, 3)[0], 100, np.uint8)
            kernels.add_runs(around, 8, 1, 1, codes)
            kernels.add_runs(across, 8, 1, 10, codes)
            yield Pattern(codes, 200, window=window)
            inner = outer
