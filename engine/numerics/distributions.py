"""Log survival functions and critical values of the F and chi-squared distributions.

SciPy's survival functions underflow to zero, which would make ties among strong candidates, and
they cannot be called from cached compiled code. The continued fractions here (DLMF 8.17.22 and
8.9.2) give the logarithm directly.
"""

import math
from functools import cache

from stepaway.engine.numerics.kernel import kernel, primitive

KNOWN_SCALE = 0  # as `residual_df`: no dispersion is estimated, so the test is chi-squared
_MIN_DENOMINATOR = 1e-300
_RELATIVE_TOLERANCE = 1e-15
_MAX_SERIES_TERMS = 100_000


@kernel
def compute_log_p_value(statistic: float, df: int, residual_df: int) -> float:
    """Return log P(X > `statistic`) for X ~ F(`df`, `residual_df`).

    If `residual_df` is KNOWN_SCALE, X ~ χ²(`df`). The result is 0 if `df` is 0.
    """
    if statistic <= 0.0 or df == 0:
        return 0.0
    # Interpreted, the series are faster on Python's numbers than on NumPy's scalars.
    statistic = float(statistic)
    df = int(df)
    residual_df = int(residual_df)
    if residual_df == KNOWN_SCALE:
        return _compute_log_upper_gamma(df / 2, statistic / 2)
    # The p-value is the regularised incomplete beta function Iₓ(a, b).
    a = residual_df / 2
    b = df / 2
    odds = statistic * df / residual_df
    x = 1 / (1 + odds)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    log_prefactor = b * math.log(odds) - (a + b) * math.log1p(odds) - log_beta
    if x < (a + 1) / (a + b + 2):
        return log_prefactor - math.log(a * _compute_beta_fraction(a, b, x))
    return math.log1p(-math.exp(log_prefactor) / (b * _compute_beta_fraction(b, a, odds * x)))


def compute_p_value(statistic: float, df: int, residual_df: int) -> float:
    """Return the p-value whose logarithm `compute_log_p_value` gives. It may underflow to 0."""
    return math.exp(compute_log_p_value(statistic, df, residual_df))


@kernel
def compute_sidak_p_value(p_value: float, test_count: int) -> float:
    """Return the Šidák-adjusted p-value, 1 − (1 − `p_value`) ** `test_count`.

    It is the probability that the smallest of `test_count` independent null p-values is at most
    `p_value`.
    """
    return -math.expm1(test_count * math.log1p(-p_value)) if p_value < 1 else 1.0


def compute_sidak_alpha(familywise_alpha: float, test_count: int) -> float:
    """Return the per-test alpha that gives `familywise_alpha` over `test_count` independent tests.

    This is the inverse of `compute_sidak_p_value`. A `test_count` below 1 counts as 1.
    """
    if familywise_alpha < 1:
        return -math.expm1(math.log1p(-familywise_alpha) / max(test_count, 1))
    return 1.0


@kernel
def _solve_critical_value(alpha: float, df: int, residual_df: int) -> float:
    """Return the statistic whose p-value is `alpha`, to a relative tolerance of 1e-11."""
    # The Illinois variant of false position: log p is nearly linear, and SciPy is slow to import.
    log_alpha = math.log(alpha)
    previous = 0.0
    previous_excess = -log_alpha
    current = 4.0
    excess = compute_log_p_value(current, df, residual_df) - log_alpha
    while excess > 0:
        previous = current
        previous_excess = excess
        current *= 4
        excess = compute_log_p_value(current, df, residual_df) - log_alpha
    while abs(excess) > 1e-11 and abs(current - previous) > 1e-11 * current:
        trial = (previous * excess - current * previous_excess) / (excess - previous_excess)
        trial_excess = compute_log_p_value(trial, df, residual_df) - log_alpha
        if (trial_excess > 0) != (excess > 0):
            previous = current
            previous_excess = excess
        else:
            previous_excess /= 2
        current = trial
        excess = trial_excess
    return current


_solve_with_cache = cache(_solve_critical_value)


@primitive(lambda alpha, df, residual_df: _solve_critical_value(alpha, df, residual_df))
def get_critical_value(alpha: float, df: int, residual_df: int) -> float:
    """Return the F or χ² statistic whose p-value is `alpha`. Only interpreted calls are cached."""
    return _solve_with_cache(alpha, df, residual_df)


@kernel
def _compute_beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction 1 + d₁ / (1 + d₂ / (1 + …)) of Iₓ(a, b) (DLMF 8.17.22)."""
    fraction = 1.0
    c_ratio = 1.0
    d_ratio = 0.0
    for index in range(1, _MAX_SERIES_TERMS):
        m = index // 2
        numerator = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
        c_ratio, d_ratio = _update_lentz_ratios(
            c_ratio, d_ratio, numerator * x / ((a + index - 1) * (a + index)), 1.0
        )
        fraction *= c_ratio * d_ratio
        if index % 2 and abs(c_ratio * d_ratio - 1) < _RELATIVE_TOLERANCE:
            break
    return fraction


@kernel
def _compute_log_upper_gamma(a: float, x: float) -> float:
    """Return log Q(a, x), where Q is the regularised upper incomplete gamma function.

    It uses the power series of 1 − Q for x < a + 1, and a continued fraction otherwise.
    """
    log_prefactor = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:
        addend = 1 / a
        series = addend
        for index in range(1, _MAX_SERIES_TERMS):
            addend *= x / (a + index)
            series += addend
            if addend < series * _RELATIVE_TOLERANCE:
                break
        return math.log1p(-math.exp(log_prefactor) * series)
    fraction = x + 1 - a
    c_ratio = fraction
    d_ratio = 0.0
    for index in range(1, _MAX_SERIES_TERMS):
        c_ratio, d_ratio = _update_lentz_ratios(
            c_ratio, d_ratio, index * (a - index), x + 1 - a + 2 * index
        )
        fraction *= c_ratio * d_ratio
        if abs(c_ratio * d_ratio - 1) < _RELATIVE_TOLERANCE:
            break
    return log_prefactor - math.log(fraction)


@kernel
def _update_lentz_ratios(
    c_ratio: float, d_ratio: float, numerator: float, denominator: float
) -> tuple[float, float]:
    """Return the next ratios C and D of Lentz's method. Their product updates the fraction.

    `numerator` and `denominator` are the next partial numerator and denominator.
    """
    next_c_ratio = denominator + numerator / c_ratio
    inverse_d_ratio = denominator + numerator * d_ratio
    if next_c_ratio == 0.0:
        next_c_ratio = _MIN_DENOMINATOR
    if inverse_d_ratio == 0.0:
        inverse_d_ratio = _MIN_DENOMINATOR
    return next_c_ratio, 1 / inverse_d_ratio
