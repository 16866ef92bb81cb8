"""Filter weights in decimal arithmetic. Those from libm differ between machines in the last bit."""

import math
from decimal import Context, Decimal, localcontext
from functools import cache

import numpy as np

_PI = Decimal("3.14159265358979323846264338327950288")
_CONTEXT = Context(prec=34)


def _sine_and_cosine(angle: Decimal) -> tuple[Decimal, Decimal]:
    terms = [Decimal(1)]
    for power in range(1, 64):
        terms.append(terms[-1] * angle / power)
    sums = [sum(terms[first::4], Decimal()) for first in range(4)]
    return sums[1] - sums[3], sums[0] - sums[2]


def _between(position: Decimal) -> list[tuple[int, Decimal]]:
    """The two pixels around a position, with their shares; one of them twice if it is all but hit."""
    if abs(position - round(position)) < Decimal("1e-6"):
        position = Decimal(round(position))
    before = math.floor(position)
    return [(before, 1 - (position - before)), (math.ceil(position), position - before)]


@cache
def circle(points: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Offsets (point, corner, 2) and weights (point, corner) of bilinear samples, anticlockwise from east."""
    offsets, weights = [], []
    with localcontext(_CONTEXT):
        for point in range(points):
            sine, cosine = _sine_and_cosine(2 * _PI * point / points)
            rows, columns = _between(-Decimal(str(radius)) * sine), _between(Decimal(str(radius)) * cosine)
            offsets.append([(y, x) for y, _ in rows for x, _ in columns])
            weights.append([float(a * b) for _, a in rows for _, b in columns])
    return np.array(offsets, np.int64), np.array(weights)


@cache
def gaussian(sigma: int) -> tuple[np.ndarray, np.ndarray]:
    """Three taps for each distance up to 3σ: the Gaussian, and its first two derivatives times σ and σ².

    Cut short, the second derivative responds to a constant, so it comes less the multiple of the Gaussian
    that does the same. Distance 0 has the Gaussian's tap, its whole sum, and twice that multiple.
    The *tails* are the sums of the taps from each distance on.
    """
    with localcontext(_CONTEXT):
        x = np.array([Decimal(k) / sigma for k in range(3 * sigma + 1)])
        bell = np.exp(-x * x / 2) / (2 * _PI).sqrt() / sigma
        bend = (x * x - 1) * bell
        gain = 2 * bell.sum() - bell[0]
        bias = (2 * bend.sum() - bend[0]) / gain
        taps = np.column_stack([bell, -x * bell, bend - bias * bell])
        tails = taps[::-1].cumsum(axis=0)[::-1]
        taps[0, 1:] = gain, 2 * bias
    return taps.astype(np.float32).ravel(), tails.astype(np.float32).ravel()
