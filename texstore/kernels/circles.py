"""Patterns of samples on circles.

A circle is (steps, weights), each with a row for each sample and a column for the four pixels around it.
Pixels are taken a chunk at a time, so that they stay in the first-level cache from sample to sample.
`ties` is (floor, noise): a sample within floor + noise · |value| of a value equals it.
"""

from typing import Any

from numba.extending import intrinsic

from .compiling import Array, helper, kernel, like, u

Circle = tuple[Array, Array]
Ties = tuple[float, float]

CHUNK = 512


@helper
def _span(values: Array, circle: Circle) -> tuple[int, int]:
    steps, reach = circle[0], 0
    for p in range(len(steps)):
        reach = max(reach, -steps[p, 0], steps[p, 3])
    return reach, len(values) - reach


@helper
def _taps(circle: Circle, p: int) -> tuple:
    """Read before a loop, since the compiler cannot know that the loop leaves them unchanged."""
    steps, weights = circle[0][p], circle[1][p]
    return steps[0], steps[1], steps[2], steps[3], weights[0], weights[1], weights[2], weights[3]


@helper
def _sample(values: Array, i: int, taps: tuple) -> float:
    a, b, c, d, wa, wb, wc, wd = taps
    if a == d:
        return values[u(i + a)]
    return (wa * values[u(i + a)] + wb * values[u(i + b)]) + (wc * values[u(i + c)] + wd * values[u(i + d)])


@helper
def _slack(values: Array, value: float, ties: Ties) -> float:
    return like(values, ties[0]) + like(values, ties[1]) * abs(value)


@kernel
def signs(values: Array, circle: Circle, ties: Ties, limits: Array | None, codes: Array) -> None:
    """Bit p is 1 where sample p ≥ centre; or, given `limits`, where it is at least that far from the centre."""
    first, last = _span(values, circle)
    for start in range(first, last, CHUNK):
        stop = min(start + CHUNK, last)
        for i in range(start, stop):
            codes[u(i)] = 0
        for p in range(len(circle[0])):
            taps, bit = _taps(circle, p), like(codes, 1 << p)
            for i in range(start, stop):
                centre = values[u(i)]
                rise, slack = _sample(values, i, taps) - centre, _slack(values, centre, ties)
                passed = rise >= -slack if limits is None else abs(rise) >= limits[u(i)] - slack
                codes[u(i)] |= bit if passed else like(codes, 0)


@kernel
def rises(values: Array, circle: Circle, sizes: Array, squares: Array | None) -> None:
    """Sum |sample - centre|; or, given `squares`, sample - centre and its square."""
    first, last = _span(values, circle)
    for start in range(first, last, CHUNK):
        stop = min(start + CHUNK, last)
        for i in range(start, stop):
            sizes[u(i)] = 0
            if squares is not None:
                squares[u(i)] = 0
        for p in range(len(circle[0])):
            taps = _taps(circle, p)
            for i in range(start, stop):
                rise = _sample(values, i, taps) - values[u(i)]
                sizes[u(i)] += abs(rise) if squares is None else rise
                if squares is not None:
                    squares[u(i)] += rise * rise


@kernel
def two_rings(
    outer: tuple[Array, Circle],
    inner: tuple[Array, Circle],
    ties: Ties,
    spare: Array,
    codes: tuple[Array, Array],
) -> None:
    """For circles of eight on two planes: bit p is 1 where outer sample p ≥ their mean, and ≥ inner sample p."""
    (values, circle), (inner_values, inner_circle), (around, across) = outer, inner, codes
    first, last = _span(values, circle)
    for start in range(first, last, CHUNK):
        length = min(CHUNK, last - start)
        for k in range(length):
            across[u(start + k)] = 0
        for p in range(8):
            taps, inner_taps, bit = _taps(circle, p), _taps(inner_circle, p), like(across, 1 << p)
            for k in range(length):
                spare[u(p * CHUNK + k)] = _sample(values, start + k, taps)
            for k in range(length):
                other = _sample(inner_values, start + k, inner_taps)
                passed = spare[u(p * CHUNK + k)] >= other - _slack(values, other, ties)
                across[u(start + k)] |= bit if passed else like(across, 0)
        for k in range(length):
            mean, code = 0.0, like(around, 0)
            for p in range(8):
                mean += spare[u(p * CHUNK + k)] / 8
            mean -= _slack(values, mean, ties)
            for p in range(8):
                code = like(around, code | like(around, 1 << p if spare[u(p * CHUNK + k)] >= mean else 0))
            around[u(start + k)] = code


@intrinsic
def _ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(values[0])


@kernel
def add_runs(codes: Array, points: int, turns: int, weight: int, labels: Array) -> None:
    """Add weight · (turns · ones + first) for a code whose ones are one run that starts at bit `first`.

    With one turn the start is left out, which gives riu2. Other codes count as points + 1 ones.
    """
    top, one, zero = like(codes, points - 1), like(codes, 1), like(codes, 0)
    for i in range(len(codes)):
        code = codes[i]
        starts = like(codes, code & ~like(codes, like(codes, code << one) | like(codes, code >> top)))
        earlier = like(codes, starts - one)
        first = _ones(earlier) if turns > 1 and starts != zero else zero
        label = like(labels, _ones(code)) * turns + like(labels, first)
        labels[i] += like(
            labels, weight * (label if like(codes, starts & earlier) == zero else (points + 1) * turns)
        )
