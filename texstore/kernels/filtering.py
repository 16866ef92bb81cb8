"""Filters: small integer stencils, medians, and the shapes that Gaussian derivatives show."""

import math

from .compiling import Array, Steps, helper, inside, kernel, like, u

MEDIAN_CHUNK = 2048
SHAPE_CHUNK = 512
_STRIDE = SHAPE_CHUNK + 40  # of the rows in `shapes`' buffers: room for the widest filter

_NOISE = 1e-9  # below this, a response to a z-scored image is rounding error
_TAN_30 = 0.5773502691896257
_TAN_18, _TAN_36, _TAN_54, _TAN_72 = (
    0.3249196962329063,
    0.7265425280053609,
    1.3763819204711736,
    3.0776835371752536,
)


@kernel
def weigh(values: Array, steps: Steps, weights: Steps, result: Array) -> None:
    """The sum of the neighbours times their weights."""
    for i in inside(values, steps):
        total = like(result, 0)
        for k in range(len(steps)):
            total = like(result, total + like(result, weights[k]) * like(result, values[u(i + steps[k])]))
        result[u(i)] = total


@kernel
def median(keys: Array, steps: Array, bits: int, votes: Array, result: Array) -> None:
    """The median of each unsigned key and its neighbours, of which there are a multiple of eight.

    It is found bit by bit from the top: a bit stays set if most of the keys are no less than the result.
    """
    reach, half = steps[len(steps) - 1], like(votes, len(steps) // 2)
    for i in range(len(result)):
        result[i] = 0
    for start in range(reach, len(keys) - reach, MEDIAN_CHUNK):
        length = min(MEDIAN_CHUNK, len(keys) - reach - start)
        for place in range(bits - 1, -1, -1):
            bit = like(result, 1 << place)
            for k in range(length):
                votes[k] = keys[u(start + k)] >= like(result, result[u(start + k)] | bit)
            for g in range(0, len(steps), 8):
                eight = (*_four(steps, g), *_four(steps, g + 4))
                for k in range(length):
                    trial, count = like(result, result[u(start + k)] | bit), votes[k]
                    for n in range(8):
                        count = like(votes, count + (keys[u(start + k + eight[n])] >= trial))
                    votes[k] = count
            for k in range(length):
                result[u(start + k)] |= bit if votes[k] > half else like(result, 0)


@helper
def _four(items: Array, first: int) -> tuple:
    return items[u(first)], items[u(first + 1)], items[u(first + 2)], items[u(first + 3)]


@helper
def _three_taps(taps: Array, first: int) -> tuple:
    a, b, c = taps[first], taps[first + 1], taps[first + 2]
    return (a[0], a[1], a[2]), (b[0], b[1], b[2]), (c[0], c[1], c[2])


@helper
def _filter_down(values: Array, start: int, length: int, width: int, taps: Array, down: Array) -> None:
    """Rows of `down`: the values smoothed, and differentiated once and twice, along y."""
    smooth_0, curve_0 = taps[0, 0], taps[0, 2]
    for k in range(length):
        value = values[u(start + k)]
        down[u(k)], down[u(_STRIDE + k)], down[u(2 * _STRIDE + k)] = smooth_0 * value, 0, curve_0 * value
    for first in range(1, len(taps), 3):
        three = _three_taps(taps, first)
        for k in range(length):
            level, dy, dyy = down[u(k)], down[u(_STRIDE + k)], down[u(2 * _STRIDE + k)]
            for n in range(3):
                smooth, slope, curve = three[n]
                above, below = (
                    values[u(start + k - (first + n) * width)],
                    values[u(start + k + (first + n) * width)],
                )
                level += smooth * (below + above)
                dy += slope * (below - above)
                dyy += curve * (below + above)
            down[u(k)], down[u(_STRIDE + k)], down[u(2 * _STRIDE + k)] = level, dy, dyy


@helper
def _column(rows: Array, k: int) -> tuple:
    return rows[u(k)], rows[u(_STRIDE + k)], rows[u(2 * _STRIDE + k)]


@helper
def _responses(rows: Array, k: int) -> tuple:
    return (*_column(rows, k), rows[u(3 * _STRIDE + k)], rows[u(4 * _STRIDE + k)])


@helper
def _keep(rows: Array, k: int, responses: tuple) -> None:
    for row in range(5):
        rows[u(row * _STRIDE + k)] = responses[row]


@helper
def _filter_across(down: Array, length: int, taps: Array, across: Array) -> None:
    """Rows of `across`: Lx, Ly, Lxx, Lyy and Lxy."""
    radius, smooth_0, curve_0, zero = len(taps) - 1, taps[0, 0], taps[0, 2], like(across, 0)
    for k in range(length):
        level, dy, dyy = _column(down, radius + k)
        _keep(across, k, (zero, smooth_0 * dy, curve_0 * level, smooth_0 * dyy, zero))
    for first in range(1, len(taps), 3):
        three = _three_taps(taps, first)
        for k in range(length):
            lx, ly, lxx, lyy, lxy = _responses(across, k)
            for n in range(3):
                smooth, slope, curve = three[n]
                left, right = _column(down, radius + k - first - n), _column(down, radius + k + first + n)
                lx += slope * (right[0] - left[0])
                ly += smooth * (right[1] + left[1])
                lxx += curve * (right[0] + left[0])
                lyy += smooth * (right[2] + left[2])
                lxy += slope * (right[1] - left[1])
            _keep(across, k, (lx, ly, lxx, lyy, lxy))


@helper
def _above_noise(value: float) -> float:
    return value if abs(value) >= _NOISE else 0.0


@kernel
def shapes(
    values: Array, boxes: Array, width: int, taps: Array, buffers: tuple[Array, Array], result: tuple
) -> None:
    """LETRIST's gradient g, difference of curvatures d, shape index S and ratio R, in each box.

    Row k of `taps` is a Gaussian and its two derivatives at distance k, up to a multiple of three.
    The angles of S and R are compared by their tangents, which needs no arctangent.
    """
    (down, across), (gradient, difference, index, ratio), radius = buffers, result, len(taps) - 1
    for tile in range(len(boxes)):
        last = boxes[tile, 0] + (boxes[tile, 1] - 1) * width + boxes[tile, 2]
        for start in range(boxes[tile, 0], last, SHAPE_CHUNK):
            length = min(SHAPE_CHUNK, last - start)
            _filter_down(values, start - radius, length + 2 * radius, width, taps, down)
            _filter_across(down, length, taps, across)
            for k in range(length):
                lx, ly, lxx, lyy, lxy = _responses(across, k)
                g = _above_noise(math.sqrt(lx * lx + ly * ly))
                d = _above_noise(math.sqrt((lxx - lyy) * (lxx - lyy) + 4 * lxy * lxy))
                trace, i = _above_noise(lxx + lyy), u(start + k)
                gradient[i], difference[i] = g, d
                index[i] = (trace >= -_TAN_30 * d) + (trace > _TAN_30 * d)
                ratio[i] = (d > _TAN_18 * g) + (d > _TAN_36 * g) + (d > _TAN_54 * g) + (d > _TAN_72 * g)
