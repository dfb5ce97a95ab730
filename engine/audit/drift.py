"""Test whether adjacent rows are more similar than sorting the table would make them."""

import numpy as np

from stepaway.engine.audit.ranks import (
    build_legendre_basis,
    compute_standardised_ranks,
    is_score_significant,
    standardise_rows,
)
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import compute_group_means, project_onto_basis
from stepaway.engine.trace.dataset import Dataset

# A sort key with at most this many values splits the rows into blocks; any other is continuous.
_MAX_BLOCK_KEY_VALUES = 6
_MIN_ADJACENT_PAIRS = 8  # fewer pairs of rows cannot show that a column is sorted
_MAX_UNSORTED_PROPORTION = 0.04  # allowed ratio of a key's reversed steps to its other steps
_PREFILTER_ROW_COUNT = 200  # checking these leading rows first rules out most columns as keys


def has_drift(dataset: Dataset, values: Floats, ranks: Floats, row_order: Ints) -> bool:
    """Return whether the data are autocorrelated in `row_order`, after adjusting for sort keys.

    `values` is from `sample_columns`, and `ranks` holds its standardised ranks. Both are
    (variables, rows), with the response first.
    """
    block_labels, continuous_keys = _find_sort_keys(dataset, row_order)

    def centre_within_blocks(x: Floats) -> Floats:
        return np.asarray(x - compute_group_means(block_labels, x)[:, block_labels])

    if not continuous_keys:
        residuals = standardise_rows(centre_within_blocks(ranks[:, row_order]))
        response = residuals[:1]
        candidates = residuals[1:]
        if not response.any():  # the response is itself a sort key
            return _has_majority_drift(candidates)
        # If the candidates drift, weak evidence (z > 1) in the response is enough.
        return _compute_autocorrelation_z(response) > 1 and any(
            is_score_significant(_compute_autocorrelation_z, x) for x in (response, candidates)
        )

    # Use values here, because all steeply increasing series have the same ranks.
    keys = np.array(continuous_keys)
    degree = int(np.clip(len(row_order) // 20, 1, 5))
    basis = np.vstack(
        [keys, *(build_legendre_basis(key, degree) for key in compute_standardised_ranks(keys))]
    )
    centred = centre_within_blocks(values[:, row_order] / values.std(axis=1, keepdims=True))
    residuals = standardise_rows(centred - project_onto_basis(centred, centre_within_blocks(basis)))
    response = residuals[:1]
    candidates = residuals[1:]
    # A polynomial leaves autocorrelated residuals from any other curve in the keys, so drift in
    # one variable is not enough evidence here.
    if _has_majority_drift(candidates):
        return True
    has_evenly_spaced_key = any(
        np.ptp(np.diff(key)) < 0.15 * abs(key[1] - key[0]) for key in continuous_keys
    )
    has_supporting_evidence = has_evenly_spaced_key or any(
        _compute_autocorrelation_z(candidate[None]) > 4 for candidate in candidates
    )
    return (
        has_supporting_evidence
        and _compute_lag1_correlations(response)[0] > 0.1
        and is_score_significant(_compute_autocorrelation_z, response)
    )


def _has_majority_drift(x: Floats) -> bool:
    """Return whether most non-constant variables are autocorrelated, and jointly significant."""
    x = x[x.any(axis=1)]
    drifting_count = int((_compute_lag1_correlations(x) > 0.1).sum())
    return 2 * drifting_count > len(x) and is_score_significant(_compute_autocorrelation_z, x)


def _compute_autocorrelation_z(x: Floats) -> float:
    """Return a z-score of autocorrelation, pooled over standardised `x`, (variables, rows).

    Each value is multiplied by the sum of the previous 1, 4, 16, … values, up to a tenth of the
    rows. The result is the largest score over those window lengths.
    """
    row_count = x.shape[1]
    previous_sums = np.cumsum(x, axis=1) - x
    z_scores = []
    window = 1
    while window <= max(row_count / 10, 1):
        product_sum = np.vdot(x, previous_sums) - np.einsum(
            "ij,ij", x[:, window:], previous_sums[:, :-window]
        )
        z_scores.append(product_sum / np.sqrt(max(x.size, 1) * window))
        window *= 4
    return float(max(z_scores))


def _compute_lag1_correlations(x: Floats) -> Floats:
    """Return the lag-1 autocorrelation of each variable in standardised `x`, (variables, rows)."""
    return np.asarray((x[:, 1:] * x[:, :-1]).mean(axis=1))


def _find_sort_keys(dataset: Dataset, row_order: Ints) -> tuple[Ints, list[Floats]]:
    """Find the variables by which the rows are sorted when they are taken in `row_order`.

    Return each row's block, formed by the categorical keys and those with few values, and the
    values of the other keys. Each key is sorted within the ties of the previous ones, and the
    coarsest comes first.
    """
    variables = [(dataset.y, False)]
    variables += [
        (dataset.get_term_values(index), bool(term.levels))
        for index, term in enumerate(dataset.terms)
    ]
    tied_mask = np.ones(len(row_order) - 1, bool)  # adjacent rows that tie on all keys so far
    block_labels = np.zeros(len(row_order), np.int64)
    continuous_keys = []
    leading_rows = row_order[:_PREFILTER_ROW_COUNT]
    while tied_mask.sum() >= _MIN_ADJACENT_PAIRS:
        sorted_variables = [
            (values[row_order], is_categorical)
            for values, is_categorical in variables
            if _is_sorted(
                values[leading_rows], tied_mask[: _PREFILTER_ROW_COUNT - 1], is_categorical
            )
            and _is_sorted(values[row_order], tied_mask, is_categorical)
            and np.diff(values[row_order])[tied_mask].any()
        ]
        if not sorted_variables:
            break
        key, is_categorical = min(
            sorted_variables, key=lambda pair: np.count_nonzero(np.diff(pair[0])[tied_mask])
        )
        tied_mask &= np.diff(key) == 0
        if is_categorical or len(np.unique(key)) <= _MAX_BLOCK_KEY_VALUES:
            # Each complex number encodes a pair (block, value).
            block_labels = np.unique(block_labels + 1j * key, return_inverse=True)[1]
        else:
            continuous_keys.append(key)
    return block_labels, continuous_keys


def _is_sorted(values: Floats, tied_mask: np.ndarray, is_categorical: bool) -> bool:
    """Return whether `values` are sorted within each run of rows that `tied_mask` joins.

    Numbers must be nearly monotone. Levels may come in any order, if each one is contiguous.
    """
    if not is_categorical:
        differences = np.diff(values)[tied_mask]
        counts = ((differences > 0).sum(), (differences < 0).sum())
        return bool(min(counts) <= _MAX_UNSORTED_PROPORTION * max(counts))
    run_level_codes = np.r_[0, np.cumsum(~tied_mask)] * (values.max() + 1) + values
    return len(np.unique(run_level_codes)) == 1 + np.count_nonzero(np.diff(run_level_codes))
