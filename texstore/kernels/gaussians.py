"""The shapes that Gaussian derivatives show, and LETRIST's codes of them.

The filters are separable and even or odd, so opposite pixels share a multiplication. A strip one vector wide
is filtered along x and then along y, because that pass reads three times as much and can then read aligned
rows. Rows go in pairs, which share their loads. The shapes lie as they are made: by tile, strip and row.

The sums are float32, but only of differences between nearby pixels. So their errors are relative to the
contrast around a pixel, however bright it is, and a flat area gives exact zeros.
"""

import math
from typing import Any

from texstore.kernels.compiler import REGISTER_BYTES, Array, helper, kernel, u
from texstore.kernels.lanes import like, load, multiply_add, store, where, zeros

LANES = REGISTER_BYTES // 4

# What the strip keeps of a row: its derivatives along x, and what smoothing along x makes of it. That is
# kept less the row above, and less the pixel itself.
_SLOPE, _BEND, _RISE, _BLUR, _ROW = range(0, 5 * LANES, LANES)

_ROUNDING = 2.0**-22  # of a sum, relative to the contrast
_SQUARED_TAN_30 = 1 / 3
_SQUARED_TAN_18_36_54_72 = (0.10557280900008412, 0.5278640450004206, 1.894427190999916, 9.472135954999579)


@helper
def _add(sums: tuple, after: Any, before: Any, taps: Array, k: int) -> tuple:
    """Add the two values at distance k to the sums of an even, an odd and an even filter."""
    return (
        multiply_add(after + before, taps[u(3 * k)], sums[0]),
        multiply_add(after - before, taps[u(3 * k + 1)], sums[1]),
        multiply_add(after + before, taps[u(3 * k + 2)], sums[2]),
    )


@helper
def _filter_across(values: Array, top: int, rows: int, width: int, taps: Array, strip: Array) -> None:
    """Fill the strip from the values less the centre."""
    zero = zeros(strip, LANES)
    last, last_blur = zeros(values, LANES), zero
    for row in range(0, rows, 2):
        i = top + row * width
        places = i, i + width if row + 1 < rows else i
        centres = load(values, i, LANES), load(values, places[1], LANES)
        upper = lower = zero, zero, zero
        for k in range(1, len(taps) // 3):
            after, before = load(values, i + k, LANES), load(values, i - k, LANES)
            upper = _add(upper, like(strip, after - centres[0]), like(strip, before - centres[0]), taps, k)
            after, before = load(values, places[1] + k, LANES), load(values, places[1] - k, LANES)
            lower = _add(lower, like(strip, after - centres[1]), like(strip, before - centres[1]), taps, k)
        for k in range(2):
            (blur, slope, bend), centre, at = (upper, lower)[k], centres[k], (row + k) * _ROW
            store(strip, at + _SLOPE, slope)
            store(strip, at + _BEND, bend)
            store(strip, at + _RISE, multiply_add(like(strip, centre - last), taps[1], blur - last_blur))
            store(strip, at + _BLUR, blur)
            last, last_blur = centre, blur


@helper
def _filter_down(strip: Array, at: int, taps: Array) -> tuple:
    """The sums of the slopes and the bends, for a row and for the next. LLVM drops those that go unused."""
    above, below = load(strip, at + _SLOPE, LANES), load(strip, at + _ROW + _SLOPE, LANES)
    over, under = load(strip, at + _BEND, LANES), load(strip, at + _ROW + _BEND, LANES)
    zero = zeros(strip, LANES)
    slopes = (above * taps[0], zero, zero), (below * taps[0], zero, zero)
    bends = (over * taps[0], zero, zero), (under * taps[0], zero, zero)
    for k in range(1, len(taps) // 3):
        up, down = at - k * _ROW, at + (k + 1) * _ROW
        higher, deeper = load(strip, up + _SLOPE, LANES), load(strip, down + _SLOPE, LANES)
        slopes = _add(slopes[0], below, higher, taps, k), _add(slopes[1], deeper, above, taps, k)
        above, below = higher, deeper
        higher, deeper = load(strip, up + _BEND, LANES), load(strip, down + _BEND, LANES)
        bends = _add(bends[0], under, higher, taps, k), _add(bends[1], deeper, over, taps, k)
        over, under = higher, deeper
    return slopes, bends


@helper
def _filter_rises(strip: Array, at: int, tails: Array) -> tuple:
    """As `_filter_down`, of the smoothed rows less the centre. A rise counts for every row beyond it."""
    above = below = load(strip, at + _ROW + _RISE, LANES)
    zero = zeros(strip, LANES)
    upper = lower = zero, zero, zero
    for k in range(1, len(tails) // 3):
        higher = load(strip, at + (1 - k) * _ROW + _RISE, LANES)
        deeper = load(strip, at + (1 + k) * _ROW + _RISE, LANES)
        upper, lower = _add(upper, below, -higher, tails, k), _add(lower, deeper, -above, tails, k)
        above, below = higher, deeper
    return upper, lower


@helper
def _shape(level: Any, blur_x: Any, dy: tuple, dx: tuple, lxx: Any, taps: Array, noise: float) -> tuple:
    """g, d and 4 R + S. The last two compare squared tangents, so they need not wait for a root."""
    (blur_y, ly, lyy), (lx, lxy, _), gain, bias = dy, dx, taps[1], taps[2]
    smooth = multiply_add(multiply_add(level, gain, blur_x), gain, blur_y)
    stretch, twist, trace = lxx - lyy, lxy + lxy, multiply_add(smooth, bias, lxx + lyy)
    least = multiply_add(abs(blur_x) + abs(blur_y) + abs(lxx), _ROUNDING, noise)
    g2, d2 = multiply_add(lx, lx, ly * ly), multiply_add(stretch, stretch, twist * twist)
    g2, d2 = where(g2 >= least * least, g2, 0), where(d2 >= least * least, d2, 0)
    kind, bend, saddle = zeros(taps, LANES), trace * abs(trace), d2 * _SQUARED_TAN_30
    saddle = where(saddle > least * least, saddle, least * least)
    for k in range(4):
        kind = where(d2 > _SQUARED_TAN_18_36_54_72[k] * g2, 4 * k + 4, kind)
    kind = where(bend >= -saddle, kind + 1, kind)
    return math.sqrt(g2), math.sqrt(d2), where(bend > saddle, kind + 1, kind)


@kernel
def shapes(
    values: Array,
    counted: Array | None,
    boxes: Array,
    width: int,
    filters: tuple,
    means: Array,
    noises: Array,
    strip: Array,
    result: tuple,
    totals: Array,
) -> None:
    """The gradient g, the difference of curvatures d, and 4 R + S in each box. g and d add to `totals`.

    `filters` are those of `weights.gaussian`. A response below its tile's noise is zero. `strip` has room
    for 64 values for each row that a box reads, and for one more row.
    """
    (taps, tails), (gs, ds, kinds), made = filters, result, 0
    radius = len(taps) // 3 - 1
    for tile in range(len(boxes)):
        rows, noise, mean = boxes[tile, 1], noises[tile], values.dtype.type(means[tile])
        rest_of_mean = means[tile] - mean  # which rounding took
        for left in range(0, boxes[tile, 2], LANES):
            top = boxes[tile, 0] + left
            _filter_across(values, top - radius * width, rows + 2 * radius, width, taps, strip)
            all_g = all_d = zeros(strip, LANES)
            for row in range(0, rows, 2):
                at = (row + radius) * _ROW
                (dx, dxx), dy = _filter_down(strip, at, taps), _filter_rises(strip, at, tails)
                for k in range(2):
                    if row + k < rows:
                        i, blur = top + (row + k) * width, load(strip, at + k * _ROW + _BLUR, LANES)
                        level = like(strip, load(values, i, LANES) - mean) - rest_of_mean
                        g, d, kind = _shape(level, blur, dy[k], dx[k], dxx[k][0], taps, noise)
                        if counted is not None:
                            counts = load(counted, i, LANES) != 0
                            g, d = where(counts, g, 0), where(counts, d, 0)
                        store(gs, made, g)
                        store(ds, made, d)
                        store(kinds, made, kind)
                        all_g, all_d, made = all_g + g, all_d + d, made + LANES
            store(strip, 0, all_g)
            store(strip, LANES, all_d)
            for x in range(min(boxes[tile, 2] - left, LANES)):
                totals[0, tile] += strip[u(x)]
                totals[1, tile] += strip[u(LANES + x)]


@helper
def _digits(shapes: tuple, i: int, limits: Array, scale: int, tile: int) -> tuple:
    """36 γ + 9 δ, S and R."""
    kind, zero = load(shapes[2], i, LANES), zeros(shapes[2], LANES)
    strong = where(load(shapes[0], i, LANES) > limits[scale, 0, tile], zero + 36, zero)
    strong = where(load(shapes[1], i, LANES) > limits[scale, 1, tile], strong + 9, strong)
    return strong, kind & 3, kind >> 2


@kernel
def shape_codes(shapes: tuple, boxes: Array, width: int, limits: Array, codes: tuple) -> None:
    """Three planes of codes: two for neighbouring scales together, and one for the ratios of all three."""
    i = 0
    for tile in range(len(boxes)):
        for top in range(boxes[tile, 0], boxes[tile, 0] + boxes[tile, 2], LANES):
            for row in range(boxes[tile, 1]):
                a, b = _digits(shapes[0], i, limits, 0, tile), _digits(shapes[1], i, limits, 1, tile)
                c, place = _digits(shapes[2], i, limits, 2, tile), top + row * width
                store(codes[0], place, 2 * a[0] + b[0] + 3 * a[1] + b[1])
                store(codes[1], place, 2 * b[0] + c[0] + 3 * b[1] + c[1])
                store(codes[2], place, 25 * a[2] + 5 * b[2] + c[2])
                i += LANES
