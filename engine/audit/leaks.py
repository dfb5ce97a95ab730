"""Detect target leakage: candidates that are a monotone transformation of the response."""

import math
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.sampling.row_structure import compute_group_means
from stepaway.engine.trace.dataset import Dataset

_PREFILTER_ROW_COUNT = 50  # checking these leading rows first rules out most columns
_MAX_BIN_COUNT = 10
_FAMILYWISE_ALPHA = 1e-3  # allowed probability that any column follows the response by chance


def find_leaks(dataset: Dataset, exempt_names: Collection[str] = ()) -> list[int]:
    """Return the indices of the terms that are monotone in the response and derived from it.

    Terms in `exempt_names` are not tested.
    """
    y = dataset.y
    leak_indices = []
    for index, term in enumerate(dataset.terms):
        if term.name in exempt_names:
            continue
        values = dataset.get_term_values(index)
        if term.levels:  # levels are unordered, so order them by their mean response
            level_indices = values.astype(np.int64)
            values = compute_group_means(level_indices, y[None])[0][level_indices]
        for signed_values in (values, -values):
            if _is_nondecreasing(
                signed_values[:_PREFILTER_ROW_COUNT], y[:_PREFILTER_ROW_COUNT]
            ) and _is_nondecreasing(signed_values, y):
                test_count = len(dataset.terms) * math.factorial(max(len(term.levels), 2))
                min_log_arrangements = math.log(test_count) - math.log(_FAMILYWISE_ALPHA)
                if _is_derived_from(signed_values, y, min_log_arrangements):
                    leak_indices.append(index)
                break
    return leak_indices


def _is_nondecreasing(values: Floats, y: Floats) -> bool:
    """Return whether no pair of rows has a larger `y` with a smaller value."""
    return bool((np.diff(values[np.lexsort((values, y))]) >= 0).all())


def _is_derived_from(values: Floats, y: Floats, min_log_arrangements: float) -> bool:
    """Return whether monotone `values` and `y` appear to be a recoding or binning of each other.

    To rule out chance, the log of the number of distinct orderings of the variable with fewer
    values must reach `min_log_arrangements`.
    """
    fine, coarse = sorted((y, values), key=lambda variable: -len(np.unique(variable)))
    _, bin_indices, bin_sizes = np.unique(coarse, return_inverse=True, return_counts=True)
    bin_count = len(bin_sizes)
    log_arrangements = math.lgamma(len(y) + 1) - sum(math.lgamma(size + 1) for size in bin_sizes)
    if log_arrangements < min_log_arrangements:
        return False
    # Each complex number encodes a pair of values, so equal counts mean a one-to-one recoding.
    if bin_count > _MAX_BIN_COUNT or bin_count == len(np.unique(fine + 1j * coarse)):
        return True
    # Bins cut from a scale are adjacent, whereas a very strong effect leaves gaps between levels.
    bins = [np.unique(fine[bin_indices == index]) for index in range(bin_count)]
    gaps = np.array([upper[0] - lower[-1] for lower, upper in pairwise(bins)])
    min_spacing = np.concatenate([np.diff(bin_values) for bin_values in bins]).min(initial=np.inf)
    within_sd = (fine - compute_group_means(bin_indices, fine[None])[0][bin_indices]).std()
    return bool(gaps.min() > 0 and gaps.mean() <= max(0.3 * within_sd, 1.001 * min_spacing))
