"""An exponential function that compiled loops can vectorise, unlike the C library's."""

import math

import numpy as np

from stepaway.engine.numerics.kernel import Values, primitive

# log 2 in two parts, so that an integer multiple of the high part is exact.
_LOG_2_HIGH = 0.6931471803691238
_LOG_2_LOW = 1.9082149292705877e-10
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


def _exp(value: float) -> float:
    """Return exp(`value`) to two units in the last place, for |`value`| <= 700.

    With value = k log 2 + r, it multiplies a Taylor polynomial of exp(r) by 2ᵏ, which it builds
    from the bits of the exponent.
    """
    binary_exponent = np.floor(value * (1 / math.log(2)) + 0.5)
    remainder = value - binary_exponent * _LOG_2_HIGH - binary_exponent * _LOG_2_LOW
    series = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        series = series * remainder + coefficient
    biased_exponent = np.float64(binary_exponent + (2.0**52 + 1023)).view(np.int64)
    return float(series * np.int64(biased_exponent << 52).view(np.float64))


@primitive("stepaway.engine.numerics.exponential:_exp")
def exp(value: Values) -> Values:
    """Return exp(`value`) inside a formula. Compiled, it requires |`value`| <= 700."""
    return np.exp(value)
