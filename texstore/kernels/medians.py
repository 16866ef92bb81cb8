"""Medians of squares, by networks of minima and maxima.

The networks are Batcher's odd-even merges, written out while compiling. LLVM then drops every comparison
that the middle rank does not depend on.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import types

from texstore.kernels.compiler import REGISTER_BYTES, Array, Steps, intrinsic, kernel
from texstore.kernels.lanes import Lanes, address, in_order, store

_KEPT_ROWS = 16

Order = Callable[[Any, Any], list]


def _merge(order: Order, first: list, second: list) -> list:
    if not first or not second:
        return first + second
    if len(first) == len(second) == 1:
        return order(first[0], second[0])
    least, *evens = _merge(order, first[::2], second[::2])
    odds = _merge(order, first[1::2], second[1::2])
    pairs = [value for pair in zip(odds, evens, strict=False) for value in order(*pair)]
    return [least, *pairs, *odds[len(evens) :], *evens[len(odds) :]]


def _merge_all(order: Order, runs: list[list]) -> list:
    half = len(runs) // 2
    return _merge(order, _merge_all(order, runs[:half]), _merge_all(order, runs[half:])) if half else runs[0]


def _lanes(plane: Any) -> Lanes:
    return Lanes(plane.dtype, 8 * REGISTER_BYTES // plane.dtype.bitwidth)


def _places(context: Any, builder: Any, kind: Any, strip: Any, row: Any, side: int) -> list:
    """Where the strip keeps each rank of a sorted row."""
    lanes = _lanes(kind)
    first = builder.mul(builder.urem(row, row.type(_KEPT_ROWS)), row.type(side * lanes.count))
    indices = [builder.add(first, row.type(rank * lanes.count)) for rank in range(side)]
    return [address(context, builder, kind, strip, index, lanes) for index in indices]


@intrinsic
def _sort_row(_: Any, values: Any, centre: Any, window: Any, strip: Any, row: Any) -> Any:
    """Sort the window of values around the centre, and keep them in the strip."""
    lanes, side = _lanes(values), len(window)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        plane, middle, _, kept, number = arguments
        indices = [builder.add(middle, middle.type(k - side // 2)) for k in range(side)]
        runs = [[builder.load(address(context, builder, values, plane, i, lanes), align=1)] for i in indices]
        ranked = _merge_all(partial(in_order, builder, lanes), runs)
        for vector, place in zip(ranked, _places(context, builder, strip, kept, number, side), strict=True):
            builder.store(vector, place, align=1)

    return types.none(values, types.intp, window, strip, types.intp), emit


@intrinsic
def _two_medians(_: Any, strip: Any, top: Any, window: Any) -> Any:
    """The medians of the squares that start at row `top` and at the next, which share all rows but one."""
    lanes, side = _lanes(strip), len(window)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (kept, first, _), order = arguments, partial(in_order, builder, lanes)
        rows = [builder.add(first, first.type(k)) for k in range(side + 1)]
        above, *shared, below = (
            [builder.load(place, align=1) for place in _places(context, builder, strip, kept, row, side)]
            for row in rows
        )
        middle = side * side // 2
        candidates = _merge_all(order, shared)[middle - side : middle + 1]
        medians = [_merge(order, candidates, own)[side] for own in (above, below)]
        return context.make_tuple(builder, signature.return_type, medians)

    return types.UniTuple(lanes, 2)(strip, types.intp, window), emit


@kernel
def median(values: Array, width: int, border: int, window: Steps, strip: Array, result: Array) -> None:
    """The median of the square around each pixel, but for a border that is at least half a square wide.

    `window` is as long as a side of the square. The rows that hold the last vector get no result either.
    It is walked in columns one vector wide, and `strip` has room for 16 of their sorted rows.
    """
    side, lanes = len(window), REGISTER_BYTES // values.itemsize
    rows = (len(values) - lanes) // width - 2 * border
    for left in range(border, width - border, lanes):
        first = border * width + left
        for row in range(rows + side - 1):
            _sort_row(values, first + (row - side // 2) * width, window, strip, row)
            top = row - side
            if top >= 0 and (top % 2 == 0 or top == rows - 2):
                upper, lower = _two_medians(strip, top, window)
                store(result, first + top * width, upper)
                store(result, first + (top + 1) * width, lower)
