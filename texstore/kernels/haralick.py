"""Haralick's statistics of co-occurrence matrices, from their entries.

Sums over entries are kept in integers, so the order in which the cells were found changes no bit.
"""

import math

import numpy as np

from .compiling import Array, helper, kernel, u
from .portable import exp, log2

ENERGY, CONTRAST, CORRELATION, VARIANCE, HOMOGENEITY, SUM_AVERAGE, SUM_VARIANCE = range(7)
SUM_ENTROPY, ENTROPY, DIFFERENCE_VARIANCE, DIFFERENCE_ENTROPY, INFORMATION_1, INFORMATION_2 = range(7, 13)

_COUNTS = np.arange(4096.0)
_N_LOG_N = _COUNTS * np.array([log2(max(count, 1.0)) for count in _COUNTS.tolist()])


@helper
def _pairs(entries: Array, start: int, end: int) -> int:
    pairs = 0
    for entry in range(start, end):
        pairs += entries[u(entry), 1]
    return pairs


@helper
def _variance(total: int, squares: int, pairs: int) -> float:
    whole = int(total / pairs)  # taken out in integers, so that little is left to cancel
    rest = (total - whole * pairs) / pairs
    return (squares - 2 * whole * total + whole * whole * pairs) / pairs - rest * rest


@kernel
def moments(entries: Array, ends: Array, shift: int, values: Array, closeness: Array, result: Array) -> None:
    """The eight statistics that need no logarithm; all are NaN for a tile with no pairs.

    Level i stands for `values[i]`, and `closeness[d]` is 1 / (1 + d²).
    """
    for tile in range(len(ends)):
        start, row = (ends[tile - 1] if tile else 0), result[tile]
        pairs = _pairs(entries, start, ends[tile])
        if pairs == 0:
            for statistic in range(len(row)):
                row[statistic] = np.nan
            continue
        unit = 2.0**62 / pairs
        sums = sum_squares = gaps = gap_squares = near = energy = 0
        for entry in range(start, ends[tile]):
            cell, count = np.int64(entries[u(entry), 0]), np.int64(entries[u(entry), 1])
            low = cell & ((1 << shift) - 1)
            i, j = values[u(low)], values[u(low + (cell >> shift))]
            gap = abs(i - j)
            sums += count * (i + j)
            sum_squares += count * (i + j) * (i + j)
            gaps += count * gap
            gap_squares += count * gap * gap
            near += int(count * closeness[u(gap)] * unit)
            energy += count * count << (gap == 0)  # a pair off the diagonal is split over two cells
        contrast, sum_variance = gap_squares / pairs, _variance(sums, sum_squares, pairs)
        spread = sum_variance + contrast
        row[ENERGY] = energy / (2.0 * pairs * pairs)
        row[CONTRAST] = contrast
        row[CORRELATION] = (sum_variance - contrast) / spread if spread else 1.0
        row[VARIANCE] = spread / 4
        row[HOMOGENEITY] = near / 2.0**62
        row[SUM_AVERAGE] = sums / pairs
        row[SUM_VARIANCE] = sum_variance
        row[DIFFERENCE_VARIANCE] = _variance(gaps, gap_squares, pairs)


@helper
def _n_log_n(count: int) -> float:
    return _N_LOG_N[u(count)] if count < len(_N_LOG_N) else count * log2(float(count))


@helper
def _drain(counts: Array, first: int, last: int, total: int) -> float:
    """The entropy of a histogram that is empty outside `first`..`last`. Leaves it all empty."""
    weighted = 0.0
    for i in range(first, last + 1):
        weighted += _n_log_n(counts[u(i)])
        counts[u(i)] = 0
    return (_n_log_n(total) - weighted) / total


@kernel
def entropies(entries: Array, ends: Array, shift: int, zeros: Array, result: Array) -> None:
    """The five statistics that are made of entropies. `zeros` has three rows of twice the levels."""
    levels, sums, gaps = zeros[0], zeros[1], zeros[2]
    for tile in range(len(ends)):
        start, row = (ends[tile - 1] if tile else 0), result[tile]
        pairs = _pairs(entries, start, ends[tile])
        if pairs == 0:
            continue
        unit = 2.0**57 / pairs
        weighted, least, most = 0, 1 << shift, 0
        for entry in range(start, ends[tile]):
            cell, count = np.int64(entries[u(entry), 0]), np.int64(entries[u(entry), 1])
            low, gap = cell & ((1 << shift) - 1), cell >> shift
            levels[u(low)] += count
            levels[u(low + gap)] += count
            sums[u(2 * low + gap)] += count
            gaps[u(gap)] += count
            weighted += int(_n_log_n(count) * unit)
            least, most = min(least, low), max(most, low + gap)
        off_diagonal = (pairs - gaps[0]) / pairs  # each is split over two cells, which adds one bit
        joint = (int(_n_log_n(pairs) * unit) - weighted) / 2.0**57 + off_diagonal
        marginal = _drain(levels, least, most, 2 * pairs)
        shared = max(2 * marginal - joint, 0.0)
        row[SUM_ENTROPY] = _drain(sums, 2 * least, 2 * most, pairs)
        row[ENTROPY] = joint
        row[DIFFERENCE_ENTROPY] = _drain(gaps, 0, most - least, pairs)
        row[INFORMATION_1] = -shared / marginal if shared else 0.0
        row[INFORMATION_2] = math.sqrt(1 - exp(-2 * shared))
