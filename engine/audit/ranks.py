"""Provide the rank transforms that make the tests for dependent rows robust to outliers."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.dataset import Dataset

_MIN_Z_SCORE = 3.0  # a lower score is never significant
_CONCLUSIVE_Z_SCORE = 15.0  # a higher score is significant without a permutation test
_PERMUTATION_COUNT = 99
_SAMPLED_COLUMN_COUNT = 30


def sample_columns(dataset: Dataset) -> tuple[Floats, list[str]]:
    """Return the response and some evenly spaced columns, and the term name of each such column.

    The array is (1 + sampled columns, rows), with the response first.
    """
    column_indices = np.unique(
        np.linspace(0, len(dataset.x) - 1, _SAMPLED_COLUMN_COUNT).astype(int)
    )
    term_names = [dataset.terms[index].name for index in dataset.term_by_column[column_indices]]
    return np.vstack([dataset.y, dataset.x[column_indices]]), term_names


def compute_standardised_ranks(x: Floats) -> Floats:
    """Return the midranks within each row of the array `x`, scaled to mean 0 and variance 1."""
    return standardise_rows(pd.DataFrame(x.T).rank().to_numpy().T)


def standardise_rows(x: Floats) -> Floats:
    """Return `x` with each row scaled to mean 0 and variance 1, or to 0 if it is near constant."""
    centred = x - x.mean(axis=1, keepdims=True)
    standard_deviations = centred.std(axis=1, keepdims=True)
    divisors = np.where(standard_deviations > 1e-6, standard_deviations, np.inf)
    return np.ascontiguousarray(centred / divisors)


def build_legendre_basis(ranks: Floats, degree: int) -> Floats:
    """Return the Legendre polynomials of degrees 1 to `degree` in centred `ranks`, one to a row."""
    return np.polynomial.legendre.legvander(ranks / np.abs(ranks).max(), degree).T[1:]


def is_score_significant(compute_z_score: Callable[[Floats], float], x: Floats) -> bool:
    """Return whether `compute_z_score(x)` is significantly large, for `x` of (variables, rows).

    The score is approximately standard normal under independence, but not if some values are
    rare. So a moderate score must also exceed the score of every permutation of the rows.
    """
    observed_score = compute_z_score(x)
    random = np.random.default_rng(0)
    permuted_scores = (
        compute_z_score(x[:, random.permutation(x.shape[1])]) for _ in range(_PERMUTATION_COUNT)
    )
    return observed_score > _CONCLUSIVE_Z_SCORE or (
        observed_score > _MIN_Z_SCORE and all(observed_score > score for score in permuted_scores)
    )
