"""Sums over tiles, and arithmetic with one number for each tile. Tile k has the next `lengths[k]` pixels."""

from texstore.kernels.compiler import Array, kernel, u


@kernel
def total(values: Array, counted: Array | None, boxes: Array, columns: Array, totals: Array) -> None:
    """The sum of each box. Adding up columns first vectorises, and yet fixes the order of the additions."""
    for tile in range(len(boxes)):
        for x in range(boxes[tile, 2]):
            columns[u(x)] = 0
        for row in range(boxes[tile, 1]):
            first = boxes[tile, 0] + row * len(columns)
            for x in range(boxes[tile, 2]):
                value = values[u(first + x)]
                if counted is not None:
                    value = value if counted[u(first + x)] else columns.dtype.type(0)
                columns[u(x)] += value
        result = 0.0
        for x in range(boxes[tile, 2]):
            result += columns[u(x)]
        totals[tile] = result


@kernel
def spread(
    values: Array, counted: Array | None, boxes: Array, means: Array, columns: Array, totals: Array
) -> None:
    """As `total`, with a row for the deviations from each box's mean and one for their squares."""
    for tile in range(len(boxes)):
        mean = means[tile]
        for x in range(boxes[tile, 2]):
            columns[0, u(x)] = columns[1, u(x)] = 0
        for row in range(boxes[tile, 1]):
            first = boxes[tile, 0] + row * columns.shape[1]
            for x in range(boxes[tile, 2]):
                deviation = values[u(first + x)] - mean
                if counted is not None:
                    deviation = deviation if counted[u(first + x)] else 0.0
                columns[0, u(x)] += deviation
                columns[1, u(x)] += deviation * deviation
        deviations = squares = 0.0
        for x in range(boxes[tile, 2]):
            deviations, squares = deviations + columns[0, u(x)], squares + columns[1, u(x)]
        totals[0, tile], totals[1, tile] = deviations, squares


@kernel
def add_above(values: Array, boxes: Array, width: int, limits: Array, amount: int, codes: Array) -> None:
    """Add to the codes where a value is above its box's limit, which is NaN if nothing counts there.

    The limit is rounded to the values' type, since narrow comparisons are quicker.
    """
    for tile in range(len(boxes)):
        limit = limits[tile] if limits[tile] == limits[tile] else 0.0
        near, first = values.dtype.type(limit), boxes[tile, 0]
        for i in range(first, first + (boxes[tile, 1] - 1) * width + boxes[tile, 2]):
            above = values[u(i)] >= near if near > limit else values[u(i)] > near
            codes[u(i)] += amount if above else 0


@kernel
def rescale(values: Array, lengths: Array, origins: Array, factors: Array, result: Array) -> None:
    """Each value less its tile's origin, times its factor."""
    start = 0
    for tile in range(len(lengths)):
        origin, factor = origins[tile], factors[tile]
        for i in range(start, start + lengths[tile]):
            result[u(i)] = (values[u(i)] - origin) * factor
        start += lengths[tile]
