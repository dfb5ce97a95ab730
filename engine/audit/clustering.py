"""Test whether rows that have the same value in a column form clusters, by rank ANOVA."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.optimize import isotonic_regression

from stepaway.engine.audit.ranks import (
    build_legendre_basis,
    compute_standardised_ranks,
    sample_columns,
)
from stepaway.engine.numerics.distributions import compute_p_value
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import MIN_GROUPS, compute_group_means
from stepaway.engine.trace.dataset import Dataset

_ALPHA = 0.01
_STRICT_ALPHA = 1e-6
_MIN_VARIANCE_PROPORTION = 0.04  # a smaller between-group proportion of variance is ignored
_MIN_SUSPECTED_GROUPS = 4


@dataclass(frozen=True)
class Partition:
    """Divides the rows into groups by the values of one column."""

    column_name: str
    labels: Ints  # (rows,) group indices from 0, in the order of the column's values
    is_numeric: bool

    @cached_property
    def group_sizes(self) -> Ints:
        return np.bincount(self.labels)

    def compare_groups(self, ranks: Floats, detrends: bool = True) -> tuple[Floats, Floats]:
        """Return each variable's between-group proportion of variance, and its F test's p-value.

        `ranks` holds standardised ranks, (variables, rows). The proportion is in excess of its
        null expectation. With `detrends`, the part that a polynomial or a monotone curve in a
        numeric column's values explains is excluded.
        """
        sizes = self.group_sizes
        row_count = len(self.labels)
        means = compute_group_means(self.labels, ranks)
        between_squares = means**2 @ sizes
        df = len(sizes) - 1
        residual_df = row_count - len(sizes)
        within_variances = np.maximum((ranks**2).sum(axis=1) - between_squares, 1e-9) / residual_df
        if detrends and self.is_numeric:
            degree = min((len(sizes) + 1) // 3, 8)
            between_squares = _compute_polynomial_residual_squares(means, sizes, degree)
            df -= degree
        excess_squares = between_squares - df * within_variances
        if detrends and self.is_numeric:
            for i in np.flatnonzero(excess_squares > _MIN_VARIANCE_PROPORTION * row_count):
                monotone_excess = _compute_monotone_excess(means[i], sizes, within_variances[i])
                excess_squares[i] = min(excess_squares[i], monotone_excess)
        statistics = (between_squares / df / within_variances).tolist()
        p_values = [compute_p_value(statistic, df, residual_df) for statistic in statistics]
        return excess_squares / row_count, np.array(p_values)


def is_clustering(
    partition: Partition, ranks: Floats, term_names: Sequence[str], test_count: int
) -> bool:
    """Return whether the response and a third of the other candidates differ between groups.

    `ranks` holds the standardised ranks of the values from `sample_columns`, and `term_names` is
    from the same call. `test_count`, the number of partitions tried, gives a Bonferroni correction.
    """
    candidate_ranks = ranks[1:][[name != partition.column_name for name in term_names]]
    if len(partition.group_sizes) < _MIN_SUSPECTED_GROUPS or not len(candidate_ranks):
        return False
    _, (response_p_value,) = partition.compare_groups(ranks[:1], detrends=False)
    if response_p_value > 0.05:
        return False
    proportions, p_values = partition.compare_groups(candidate_ranks)
    differs = (proportions > _MIN_VARIANCE_PROPORTION) & (p_values < _ALPHA / test_count)
    min_count = 1 if len(partition.group_sizes) >= MIN_GROUPS else 3
    return bool(differs.sum() >= max(len(candidate_ranks) / 3, min_count))


def has_similar_rows(labels: Ints, dataset: Dataset) -> bool:
    """Return whether the response, or a third of the candidates, differ between groups.

    `labels` holds each row's group index. Too few groups, or nearly one for each row, give False.
    """
    if not MIN_GROUPS <= labels.max() + 1 <= 0.9 * len(labels):
        return False
    ranks = compute_standardised_ranks(sample_columns(dataset)[0])
    proportions, p_values = Partition("", labels, False).compare_groups(ranks)
    differs = (proportions > _MIN_VARIANCE_PROPORTION) & (p_values < _ALPHA)
    return bool(differs[0] or differs[1:].mean() >= 1 / 3)


def has_arbitrary_levels(partition: Partition, response_ranks: Floats, test_count: int) -> bool:
    """Return whether the response differs between a column's values far beyond any simple curve.

    `response_ranks` is (1, rows). `test_count` is the number of partitions tried.
    """
    (proportion,), (p_value,) = partition.compare_groups(response_ranks)
    return bool(proportion > _MIN_VARIANCE_PROPORTION and p_value < _STRICT_ALPHA / test_count)


def _compute_polynomial_residual_squares(means: Floats, sizes: Ints, degree: int) -> Floats:
    """Return the between-group sums of squares left by a polynomial in the groups' midranks.

    `means` is (variables, groups), `sizes` is (groups,), and the result is (variables,).
    """
    midranks = sizes.cumsum(dtype=np.float64) - (sizes + sizes.sum()) / 2
    design = np.vstack([np.ones(len(sizes)), build_legendre_basis(midranks, degree)])
    basis = np.linalg.qr((design * sizes**0.5).T).Q
    weighted_means = means * sizes**0.5
    return np.asarray(((weighted_means - weighted_means @ basis @ basis.T) ** 2).sum(axis=1))


def _compute_monotone_excess(means: Floats, sizes: Ints, within_variance: float) -> float:
    """Return the sum of squares left by the best monotone curve, minus its null expectation."""
    curves = (
        isotonic_regression(means, weights=sizes, increasing=is_increasing).x
        for is_increasing in (True, False)
    )
    return min(
        float((means - curve) ** 2 @ sizes - within_variance * (len(curve) - len(set(curve))))
        for curve in curves
    )
