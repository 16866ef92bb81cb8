"""Binary patterns of derivatives and edge responses."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from texstore import kernels

from .grid import ZIGZAGS
from .histograms import HistogramDescriptor, Pattern, Tally
from .layout import Offset, Window
from .mappings import Mapping, mapping, numbered, prefixed
from .sheets import CENTRE, NE, NW, RING, SE, SW, E, N, S, Sheet, W

_ANTICLOCKWISE = (E, NE, N, NW, W, SW, S, SE)
_KIRSCH = {
    "s": (SW, S, SE),
    "se": (S, SE, E),
    "e": (SE, E, NE),
    "ne": (E, NE, N),
    "n": (NE, N, NW),
    "nw": (N, NW, W),
}
_QUADRANT_BITS = {1: 0b11, 2: 0b10, 3: 0b00, 4: 0b01}  # [dh ≥ 0] + 2 [dv ≥ 0]
_TETRA_PLANES = [(a, b) for a in _QUADRANT_BITS for b in _QUADRANT_BITS if a != b]


def _weighed(
    sheet: Sheet, offsets: tuple[Offset, ...], weights: tuple[int, ...], result: np.ndarray
) -> np.ndarray:
    kernels.weigh(sheet.pixels, sheet.steps(offsets), weights, result)
    return result


def _pixel_noise(sheet: Sheet) -> np.ndarray:
    """How far rounding may have moved the difference of two floating-point pixels nearby."""
    largest = sheet.over_square(np.maximum, np.abs(sheet.pixels, out=sheet.plane(sheet.pixels.dtype)), 2)
    noise = sheet.convert(largest, np.float64)
    noise *= sheet.scale.noise
    return noise


class Ldzp(HistogramDescriptor):
    """Local directional zigzag pattern: zigzag patterns of six Kirsch edge responses."""

    name = "ldzp"
    window = Window(2, 2)
    sheet_area = 1 << 17

    def labels(self) -> list[str]:
        return prefixed(_KIRSCH, mapping("u2").names)

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        response = centres = sheet.plane(sheet.wide)
        if not sheet.scale.integers:
            slack, centres = _pixel_noise(sheet), sheet.plane(sheet.wide)
            slack *= 30  # the sum of the weights' sizes
        for three in _KIRSCH.values():
            _weighed(sheet, RING, tuple(5 if offset in three else -3 for offset in RING), response)
            if not sheet.scale.integers:
                np.subtract(response, slack, out=centres)
            codes = sheet.compare(kernels.at_least, ZIGZAGS[1], values=response, centres=centres)
            yield Pattern(codes, mapping=mapping("u2"))


class Ldp(HistogramDescriptor):
    """Local derivative pattern: where the first derivative changes sign, in four directions."""

    name = "ldp"
    window = Window(2, 2)
    ordinal = True

    def labels(self) -> list[str]:
        return prefixed(["e", "ne", "n", "nw"], numbered("code", 256))

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        for direction in (E, NE, N, NW):
            yield Pattern(
                sheet.compare(kernels.turned, values=sheet.compare(kernels.order, [direction], (1,)))
            )


@cache
def _by_quadrant() -> Mapping:
    """`u2` of the low byte, kept apart by the quadrant in the high byte."""
    bins, names = mapping("u2")
    return Mapping(np.concatenate([bins + len(names) * k for k in range(4)]), prefixed(range(4), names))


class Ltrp(HistogramDescriptor):
    """Local tetra pattern: how the gradient's quadrant and size change around a pixel."""

    name = "ltrp"
    window = Window(2, 2)
    sheet_area = 1 << 17

    def labels(self) -> list[str]:
        return prefixed([*(f"q{a}_to_q{b}" for a, b in _TETRA_PLANES), "magnitude"], mapping("u2").names)

    def patterns(self, sheet: Sheet) -> Iterator[Pattern]:
        """A pixel has a code in only three of the twelve planes, so three counts by quadrant give them all."""
        quadrants = sheet.compare(kernels.at_least, (E, N), (1, 2))
        high_bytes = sheet.convert(quadrants, np.uint16)
        high_bytes <<= 8
        for change in (1, 2, 3):
            others = np.bitwise_xor(quadrants, change, out=sheet.plane(np.uint8))
            codes = sheet.compare(kernels.equal, _ANTICLOCKWISE, values=quadrants, centres=others)
            codes = sheet.convert(codes, np.uint16)
            codes |= high_bytes
            yield Pattern(codes, 1024, _by_quadrant())
        yield Pattern(self._magnitude_codes(sheet), mapping=mapping("u2"))

    def codes(self, sheet: Sheet) -> np.ndarray:
        return mapping("u2").bins[self._magnitude_codes(sheet)]

    def pool(self, tallies: list[Tally]) -> list[Tally]:
        *changes, magnitude = tallies
        by_quadrant = [change.counts.reshape(len(change.counts), 4, -1) for change in changes]
        bits = [(_QUADRANT_BITS[a], _QUADRANT_BITS[b]) for a, b in _TETRA_PLANES]
        planes = np.stack([by_quadrant[(a ^ b) - 1][:, a] for a, b in bits], axis=1)
        planes[..., 0] += magnitude.pixels.astype(np.uint32)[:, None] - planes.sum(axis=2, dtype=np.uint32)
        return [Tally(planes.reshape(len(planes), -1), magnitude.pixels), magnitude]

    def _magnitude_codes(self, sheet: Sheet) -> np.ndarray:
        dtype = np.int32 if sheet.pixels.dtype == np.uint8 else np.float64
        squares, vertical = (_weighed(sheet, (to, CENTRE), (1, -1), sheet.plane(dtype)) for to in (E, N))
        squares *= squares
        vertical *= vertical
        squares += vertical
        if sheet.scale.integers:
            return sheet.compare(kernels.at_least, _ANTICLOCKWISE, values=squares)
        sizes, slack = np.sqrt(squares, out=squares), _pixel_noise(sheet)
        slack *= -3  # two lengths, each of two differences
        slack += sizes
        return sheet.compare(kernels.at_least, _ANTICLOCKWISE, values=sizes, centres=slack)
