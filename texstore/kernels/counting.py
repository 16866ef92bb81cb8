"""Pool the pixels in each tile's box into histograms."""

import numpy as np

from .compiling import Array, helper, kernel, u


@helper
def _add(counts: Array, codes: Array, weights: Array | None, i: int) -> None:
    if weights is None:
        counts[codes[u(i)]] += 1
    else:
        counts[codes[u(i)]] += weights[u(i)]


@kernel
def count(codes: Array, weights: Array | None, boxes: Array, width: int, spare: Array, counts: Array) -> None:
    """The histogram of each box. A pixel adds its weight, or 1 if there are none.

    Neighbours often share a code, and would wait for each other's increments. So they take turns in four
    histograms, three of them in `spare`, unless adding those up would cost more than it saves.
    """
    bins = counts.shape[1]
    for tile in range(len(boxes)):
        first, rows, columns = boxes[tile, 0], boxes[tile, 1], boxes[tile, 2]
        a = b = c = d = counts[tile]
        in_turns = rows * columns > 2 * bins
        if in_turns:
            b, c, d = spare[0], spare[1], spare[2]
            for code in range(bins):
                b[code] = c[code] = d[code] = 0
        for code in range(bins):
            a[code] = 0
        for row in range(rows):
            i = first + row * width
            for _ in range(columns >> 2):
                _add(a, codes, weights, i)
                _add(b, codes, weights, i + 1)
                _add(c, codes, weights, i + 2)
                _add(d, codes, weights, i + 3)
                i += 4
            if columns & 2:
                _add(a, codes, weights, i)
                _add(b, codes, weights, i + 1)
            if columns & 1:
                _add(c, codes, weights, i + (columns & 2))
        for code in range(bins if in_turns else 0):
            a[code] += b[code] + c[code] + d[code]


@kernel
def fold(counts: Array, plan: Array, folded: Array) -> None:
    """Map histograms, which costs nothing per pixel.

    `plan` has rows of (code, its bin, whether the row before had that bin too), sorted by bin.
    """
    for tile in range(len(counts)):
        source, target = counts[tile], folded[tile]
        for place in range(len(target)):
            target[place] = 0
        total = nothing = target[0]
        for k in range(len(plan)):  # a running total, so that no addition waits for the last one's store
            total = (total if plan[k, 2] else nothing) + source[plan[k, 0]]
            target[plan[k, 1]] = total


@kernel
def larger(counts: Array, firsts: Array, seconds: Array, pooled: Array) -> None:
    """The larger count of each pair of codes."""
    for tile in range(len(counts)):
        source, target = counts[tile], pooled[tile]
        for k in range(len(target)):
            target[k] = max(source[firsts[k]], source[seconds[k]])


@kernel
def divide(counts: Array, pixels: Array, normalize: bool, first: int, features: Array) -> None:
    """Write histograms to `features` from column `first` on; NaN where no pixel was counted."""
    for tile in range(len(counts)):
        factor = np.nan if pixels[tile] == 0 else 1 / pixels[tile] if normalize else 1.0
        source, target = counts[tile], features[tile]
        for code in range(len(source)):
            target[u(first + code)] = source[code] * factor
