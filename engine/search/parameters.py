"""A method's settings in the form that kernels take, and a cached test of significance."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stepaway.engine.numerics.distributions import compute_log_p_value
from stepaway.engine.numerics.kernel import Floats, kernel

_DF_CACHE_SIZE = 256
# The fields of an entry in the cache of `is_significant`.
_RESIDUAL_DF, _LOWER_BOUND, _UPPER_BOUND = range(3)


NO_FINALIZER = -1
NO_PATH = -1
ALL_NUISANCE = -1


class MethodParameters(NamedTuple):
    """A method's settings as scalars, which compiled code can read."""

    method_index: int  # among the methods that share a `Search`
    finalizer_index: int  # of the kernel that it runs after its steps, or `NO_FINALIZER`
    adds_terms: bool
    removes_terms: bool
    starts_from_full: bool
    criterion: int  # a code from `criteria.py`
    entry_alpha: float
    removal_alpha: float
    screening_alpha: float  # 0 for no screening
    screens_in_full_model: bool  # otherwise each candidate is screened alone
    term_count: int  # the target under the SIZE criterion, including forced terms
    uses_likelihood_ratio: bool  # in place of score and Wald tests
    is_data_dependent: bool  # these three as in `Procedure`
    selects_terms: bool
    has_tests: bool
    uses_sidak: bool = False  # entry p-values are adjusted for the number of candidates tested
    confirmation_alpha: float = 0.0  # of entry tests on the validation rows, or 0 for none
    path_kind: int = NO_PATH  # an index into `PATH_DEFINITIONS` in `tuning/paths.py`
    fold_count: int = 0
    uses_one_se_rule: bool = False
    is_relaxed: bool = False  # the lasso's estimates are averaged with an unpenalised refit
    has_inner_method: bool = False  # so it may leave other rows loaded
    has_own_intervals: bool = False  # its finalizer kernel fills in the selector's intervals
    has_posterior: bool = False  # it has intervals, though no tests
    max_nuisance_count: int = ALL_NUISANCE  # how many nuisance candidates are allowed
    splits_sample: bool = False  # the search uses only the first half of the rows
    shares_previous_path: bool = False  # the method before it differs only in where it stops
    allows_reentry: bool = False  # terms that have been dropped may be added again


METHOD_PARAMETERS_DTYPE = np.dtype(list(MethodParameters.__annotations__.items()), align=True)


def build_parameter_records(method_parameters: Sequence[MethodParameters]) -> Any:
    """Return a record array, so that one compiled loop serves any number of methods."""
    records = [tuple(parameters) for parameters in method_parameters]
    return np.array(records, METHOD_PARAMETERS_DTYPE).view(np.recarray)


def allocate_critical_value_cache(*leading_shape: int) -> Floats:
    """Return an empty cache for `is_significant` at each index of `leading_shape`."""
    return np.full((*leading_shape, _DF_CACHE_SIZE, 3), -1.0)


@kernel
def is_significant(
    critical_value_cache: Floats, alpha: float, statistic: float, df: int, residual_df: int
) -> bool:
    """Return whether the p-value of the F or χ² `statistic` is below `alpha`.

    For tests with `df` 1, `critical_value_cache` stores by `residual_df` the largest statistic that
    has failed and the smallest that has passed. These bounds converge to the critical value, so a
    batch soon computes no p-values at all. A cache is valid for only one `alpha`.
    """
    if df != 1:
        return compute_log_p_value(statistic, df, residual_df) < math.log(alpha)
    entry = critical_value_cache[residual_df % len(critical_value_cache)]
    if entry[_RESIDUAL_DF] != residual_df:
        entry[_RESIDUAL_DF] = residual_df
        entry[_LOWER_BOUND] = 0.0
        entry[_UPPER_BOUND] = math.inf
    if entry[_LOWER_BOUND] < statistic < entry[_UPPER_BOUND]:
        if compute_log_p_value(statistic, df, residual_df) < math.log(alpha):
            entry[_UPPER_BOUND] = statistic
        else:
            entry[_LOWER_BOUND] = statistic
    return bool(statistic >= entry[_UPPER_BOUND])
