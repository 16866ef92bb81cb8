"""Logarithm and exponential from + - × ÷ alone. NumPy's and libm's differ between CPUs in the last bit."""

import math

from numba.extending import register_jitable

_LN_2 = 0.6931471805599453
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(13, -1, -1))


@register_jitable(error_model="numpy")
def log2(x: float) -> float:
    """For x ≥ 1."""
    exponent = 0
    while x > 1.5:
        x, exponent = x / 2, exponent + 1
    ratio, series = (x - 1) / (x + 1), 0.0
    for odd in range(23, 0, -2):  # ln x = 2 artanh(ratio)
        series = series * ratio * ratio + 1 / odd
    return exponent + 2 * ratio * series / _LN_2


@register_jitable(error_model="numpy")
def exp(x: float) -> float:
    """For -40 ≤ x ≤ 0."""
    halvings = int(0.5 - x / _LN_2)
    rest, series = x + halvings * _LN_2, 0.0
    for coefficient in _INVERSE_FACTORIALS:
        series = series * rest + coefficient
    return series / (1 << halvings)
