"""Pool the pixels in each tile's box: histograms and sums."""

import numpy as np

from .compiling import Array, helper, kernel, like, u


@helper
def _add(counts: Array, codes: Array, weights: Array | None, i: int) -> None:
    if weights is None:
        counts[codes[u(i)]] += like(counts, 1)
    else:
        counts[codes[u(i)]] += like(counts, weights[u(i)])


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
def fold(counts: Array, labels: Array, folded: Array) -> None:
    """Add the count of each code to the bin of its label: a mapping costs nothing per pixel."""
    for tile in range(len(counts)):
        for label in range(folded.shape[1]):
            folded[tile, label] = 0
        for code in range(len(labels)):
            folded[tile, labels[code]] += counts[tile, code]


@kernel
def divide(counts: Array, pixels: Array, normalize: bool, first: int, features: Array) -> None:
    """Write histograms to `features` from column `first` on; NaN where no pixel was counted."""
    for tile in range(len(counts)):
        factor = np.nan if pixels[tile] == 0 else 1 / pixels[tile] if normalize else 1.0
        source, target = counts[tile], features[tile]
        for code in range(len(source)):
            target[u(first + code)] = source[code] * factor


@kernel
def total(values: Array, counted: Array | None, boxes: Array, columns: Array, totals: Array) -> None:
    """The sum of each box. Adding up columns first vectorises, and yet fixes the order of the additions."""
    for tile in range(len(boxes)):
        for x in range(boxes[tile, 2]):
            columns[u(x)] = 0
        for row in range(boxes[tile, 1]):
            first = boxes[tile, 0] + row * len(columns)
            for x in range(boxes[tile, 2]):
                value = like(columns, values[u(first + x)])
                if counted is not None:
                    value = value if counted[u(first + x)] else like(columns, 0)
                columns[u(x)] += value
        result = 0.0
        for x in range(boxes[tile, 2]):
            result += columns[u(x)]
        totals[tile] = result
