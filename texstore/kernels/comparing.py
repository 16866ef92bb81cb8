"""Make a code for each pixel: a digit for each neighbour, times its weight, summed."""

import operator
from collections.abc import Callable

from .compiling import Array, Steps, helper, inside, kernel, like, u, wide


@helper
def _encode(
    digit: Callable, values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array
) -> None:
    for i in inside(values, steps):
        code = like(codes, 0)
        for k in range(len(steps)):
            code = like(codes, code + like(codes, weights[k]) * digit(values[u(i + steps[k])], centres[u(i)]))
        codes[u(i)] = code


@helper
def _order(neighbour: float, centre: float) -> int:
    return (neighbour >= centre) + (neighbour > centre)


@helper
def _turned(neighbour: int, centre: int) -> bool:
    return (neighbour != centre) | (centre == 1)


@kernel
def at_least(values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array) -> None:
    """The digit is 1 where neighbour ≥ centre."""
    _encode(operator.ge, values, centres, steps, weights, codes)


@kernel
def at_most(values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array) -> None:
    """The digit is 1 where neighbour ≤ centre."""
    _encode(operator.le, values, centres, steps, weights, codes)


@kernel
def equal(values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array) -> None:
    """The digit is 1 where neighbour = centre."""
    _encode(operator.eq, values, centres, steps, weights, codes)


@kernel
def order(values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array) -> None:
    """The digit is 0, 1 or 2 where the neighbour is below, at or above the centre."""
    _encode(_order, values, centres, steps, weights, codes)


@kernel
def turned(values: Array, centres: Array, steps: Steps, weights: Steps, codes: Array) -> None:
    """For digits from `order`: the digit is 1 unless neighbour and centre both fall or both rise."""
    _encode(_turned, values, centres, steps, weights, codes)


@kernel
def bends(values: Array, steps: Steps, weights: Steps, sign: int, noise: float | None, codes: Array) -> None:
    """The digit is 1 where sign · (value one step away + value two steps away - 2 · centre) ≥ 0.

    `noise` is the relative rounding error of the values, within which the sum is a tie; None for integers.
    """
    for i in inside(values, (2 * max(steps), 2 * min(steps))):
        code, twice = like(codes, 0), wide(values, 2 * wide(values, values[u(i)]))
        for k in range(len(steps)):
            near, far = wide(values, values[u(i + steps[k])]), wide(values, values[u(i + 2 * steps[k])])
            bend = wide(values, wide(values, sign) * (near + far - twice))
            passed = bend >= 0 if noise is None else bend >= -noise * (abs(near) + abs(far))
            code = like(codes, code + like(codes, weights[k] if passed else 0))
        codes[u(i)] = code
