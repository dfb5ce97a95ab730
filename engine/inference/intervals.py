"""A method's intervals and p-values, which evaluation, the stepper and reports only read."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.model import (
    Fit,
    get_divergence_variance,
    get_residual_df,
    update_estimates,
)
from stepaway.engine.numerics.distributions import compute_log_p_value, get_critical_value
from stepaway.engine.numerics.kernel import Floats, Ints, Values, elementwise, in_place, kernel
from stepaway.engine.numerics.linalg import assign_values, gather_values, multiply_values, where
from stepaway.engine.search.parameters import is_significant

ALPHA = 0.05  # intervals have a confidence level of 1 − ALPHA, and tests have this size
_DF_CACHE_SIZE = 256


class Intervals(NamedTuple):
    """The estimate, interval and p-value for each slot of a model, in the units of its column.

    NaN means undefined. A method with its own inference fills in all but `critical_value_cache`.
    Wald p-values are NaN until `get_p_value` is called, since computing them all would slow a
    batch.
    """

    estimates: Floats
    variances: Floats
    lower: Floats
    upper: Floats
    p_values: Floats  # two-sided; for a posterior, twice the probability of the opposite sign
    df: Ints  # (1,) of the t distribution, or `KNOWN_SCALE` for the normal
    critical_value_cache: Floats  # (cache size, 2) a df, and its two-sided critical value of t


def allocate_intervals(slot_count: int) -> Intervals:
    """Return a workspace for a model of up to `slot_count` columns."""
    estimates, variances, lower, upper, p_values = np.zeros((5, slot_count))
    cache = np.full((_DF_CACHE_SIZE, 2), -1.0)
    return Intervals(estimates, variances, lower, upper, p_values, np.zeros(1, np.int64), cache)


def copy_intervals(intervals: Intervals, slots: Ints) -> Intervals:
    """Return a copy of the values at `slots`, in that order. The cache is shared, not copied."""
    return Intervals(
        estimates=intervals.estimates[slots],
        variances=intervals.variances[slots],
        lower=intervals.lower[slots],
        upper=intervals.upper[slots],
        p_values=intervals.p_values[slots],
        df=intervals.df.copy(),
        critical_value_cache=intervals.critical_value_cache,
    )


@kernel
def fill_naive_intervals(intervals: Intervals, fit: Fit) -> None:
    """Estimate the model of `fit`, and fill in the intervals that ignore how it was selected."""
    dispersion = update_estimates(fit)
    fill_wald_intervals(
        intervals, fit, dispersion, get_residual_df(fit, 0), get_divergence_variance(fit)
    )


@kernel
def fill_wald_intervals(
    intervals: Intervals, fit: Fit, dispersion: float, df: int, max_variance: float
) -> None:
    """Fill in estimate ± t(`df`) × √(`dispersion` × variance), from the model that `fit` holds.

    A coefficient whose scaled variance is NaN or above `max_variance` gets no interval.
    """
    model = fit.model
    column_count = model.column_count[0]
    estimates = intervals.estimates[:column_count]
    variances = intervals.variances[:column_count]
    # `variances` holds the columns' scales until it is converted.
    gather_values(variances, fit.sample.scales, model.column_indices[:column_count])
    multiply_values(estimates, model.coefficients, variances)
    _convert_scale_to_variance(variances, model.variances, dispersion, max_variance)
    cache_entry = intervals.critical_value_cache[df % _DF_CACHE_SIZE]
    if cache_entry[0] != df:
        cache_entry[0] = df
        cache_entry[1] = math.sqrt(get_critical_value(ALPHA, 1, df))
    _fill_bounds(intervals.lower[:column_count], estimates, variances, -cache_entry[1])
    _fill_bounds(intervals.upper[:column_count], estimates, variances, cache_entry[1])
    assign_values(intervals.p_values[:column_count], math.nan)
    intervals.df[0] = df


@kernel
def get_p_value(intervals: Intervals, slot: int) -> float:
    """Return the p-value of the coefficient in `slot`. A Wald p-value is stored on first use."""
    if math.isnan(intervals.p_values[slot]):
        statistic = _compute_wald_statistic(intervals, slot)
        if math.isfinite(statistic):
            intervals.p_values[slot] = math.exp(compute_log_p_value(statistic, 1, intervals.df[0]))
    return float(intervals.p_values[slot])


@kernel
def is_p_value_below(
    intervals: Intervals, slot: int, alpha: float, critical_value_cache: Floats
) -> bool:
    """Return whether the p-value of the coefficient in `slot` is below `alpha`.

    `critical_value_cache` is the cache of `is_significant` for this `alpha`.
    """
    if not math.isnan(intervals.p_values[slot]):
        return bool(intervals.p_values[slot] < alpha)
    statistic = _compute_wald_statistic(intervals, slot)
    return is_significant(critical_value_cache, alpha, statistic, 1, intervals.df[0])


@kernel
def measure_coverage(intervals: Intervals, slot: int, target: float) -> float:
    """Return 1 if the interval in `slot` covers `target`, 0 if it misses, or NaN if undefined."""
    if math.isnan(intervals.lower[slot]):
        return math.nan
    return 1.0 if intervals.lower[slot] <= target <= intervals.upper[slot] else 0.0


@kernel
def _compute_wald_statistic(intervals: Intervals, slot: int) -> float:
    return float(intervals.estimates[slot] ** 2 / intervals.variances[slot])


@in_place
def _convert_scale_to_variance(
    scale: Values, scaled_variance: Values, dispersion: float, max_variance: float
) -> Values:
    return where(
        scaled_variance > max_variance, math.nan, scaled_variance * dispersion * scale * scale
    )


@elementwise
def _fill_bounds(estimate: Values, variance: Values, multiplier: float) -> Values:
    return estimate + multiplier * np.sqrt(variance)
