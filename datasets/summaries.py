"""Find summary rows, such as totals and means, among the data rows of a table.

A row is a summary if it matches a statistic of other rows more closely than chance would explain.
Scores and thresholds are log odds.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stepaway.datasets.cells import Mask
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Floats

_MAX_ITERATIONS = 300
_MAX_ROWS_FOR_QUARTILES = 20_000
_LOG_ODDS_THRESHOLD = 8.0  # against the first or the last row being a summary
_RARE_STATISTIC_PENALTY = 3.0  # for a running statistic other than a sum or a mean
_MISMATCH_PENALTY = 8.0  # for each cell that clearly differs from the statistic
_ATYPICAL_LABEL_BONUS = 8.0


def find_summary_rows(values: pd.DataFrame, is_atypical: Mask, source: str) -> Mask:
    """Return a mask of the rows of `values` that summarise other rows.

    `values` is (rows, columns), with NaN for a cell that is not a number. `is_atypical` marks the
    rows whose labels differ in form from the others. `source` names the table in error messages.
    The search repeats until it finds no more, since each subtotal delimits the rows of the next.
    """
    cells = values.to_numpy()
    row_count = len(cells)
    tolerances = _compute_rounding_tolerances(cells)
    mismatch_tolerances = 2 * np.maximum(tolerances, np.median(tolerances, axis=0))
    surprisals = _compute_surprisal(values, tolerances)
    label_bonuses = np.where(is_atypical, _ATYPICAL_LABEL_BONUS, 0.0)
    min_match_counts = np.where(is_atypical, 1, 2)
    # An interior row is less likely to be a summary than the first or the last, by `row_count`.
    odds_by_position = np.r_[1, np.full(row_count - 2, row_count), 1]
    is_summary = np.zeros(row_count, bool)
    for _ in range(_MAX_ITERATIONS):
        best_scores = np.full(row_count, -np.inf)
        for statistic, penalty in _generate_summary_statistics(values, is_summary, is_atypical):
            errors = abs(cells - statistic)
            is_match = errors <= tolerances
            indices = np.flatnonzero(np.count_nonzero(is_match, axis=1) >= min_match_counts)
            max_errors = mismatch_tolerances[indices] + 1e-3 * abs(statistic[indices])
            is_mismatch = errors[indices] > max_errors
            cell_scores = is_match[indices] * surprisals[indices] - is_mismatch * _MISMATCH_PENALTY
            scores = cell_scores.sum(axis=1) - penalty
            best_scores[indices] = np.maximum(best_scores[indices], scores)
        is_next_to_summary = np.r_[False, is_summary[:-1]] | np.r_[is_summary[1:], False]
        odds_against = np.where(is_next_to_summary, 0.1, odds_by_position)
        exceeds_threshold = best_scores + label_bonuses > _LOG_ODDS_THRESHOLD + np.log(odds_against)
        is_new = ~is_summary & (exceeds_threshold | (is_next_to_summary & is_atypical))
        if not is_new.any():
            return is_summary
        is_summary |= is_new
    raise InputError(f"{source} has hundreds of subtotals among its rows. Delete them.")


def _compute_rounding_tolerances(cells: Floats) -> Floats:
    """Return half a unit in the last decimal of each cell, or about 1e-6 if it has over five."""
    tolerances = np.full(cells.shape, 1e-6) + 1e-9 * abs(cells)
    for decimals in range(5, -1, -1):
        tolerances[cells.round(decimals) == cells] = 0.501 / 10**decimals
    return np.asarray(tolerances)


def _compute_surprisal(values: pd.DataFrame, tolerances: Floats) -> Floats:
    """Return −log P(an ordinary cell of the column falls within `tolerances` of each cell).

    The result has the shape of `values`. The density is Cauchy-shaped about the column's median,
    with the mean absolute deviation as its scale. A cell that is missing, or equal to the one above
    or below it, gets 0.
    """
    deviations = (values - values.median()).abs()
    scales = deviations.mean()
    ranks = values.rank(pct=True)
    probabilities = scales / (scales**2 + deviations**2) * 2 * tolerances
    probabilities += 2 * (values.rank(method="max", pct=True) - ranks)  # the proportion of ties
    # Correlated columns tend to match together, so each is discounted by the earlier ones.
    squared_correlations = np.tril(ranks.corr().fillna(0), -1) ** 2
    probabilities /= np.sqrt(1.001 - squared_correlations.max(axis=1, initial=0))
    is_repeated = (values.diff() == 0) | (values.diff(-1) == 0)
    return np.asarray(-np.log(probabilities.mask(is_repeated).fillna(1).clip(upper=1)))


def _generate_summary_statistics(
    values: pd.DataFrame, is_summary: Mask, is_atypical: Mask
) -> Iterator[tuple[Floats, float]]:
    """Yield each statistic that a row might hold, in the shape of `values`, and its penalty.

    For each row, a statistic covers all the other rows; or all those above or below it; or those
    up to the nearest summary. Known summaries are always excluded, and atypical rows in a variant.
    """
    yield from _generate_leave_one_out_statistics(values, is_summary)
    if is_atypical.any():
        yield from _generate_leave_one_out_statistics(values, is_summary | is_atypical)
    for direction in (1, -1):
        data = values[~is_summary][::direction]
        windows = [data.expanding(2)]
        if is_summary.any():
            segment_indices = is_summary.cumsum()[~is_summary][::direction]
            windows.append(data.groupby(segment_indices).expanding(2))
        # An undetected summary would otherwise distort the statistic that the next one matches.
        if (is_atypical & ~is_summary).any():
            windows.append(values[~(is_summary | is_atypical)][::direction].expanding(2))
        quantiles = (0.25, 0.5, 0.75) if len(data) <= _MAX_ROWS_FOR_QUARTILES else ()
        for window in windows:
            for statistic, penalty in _generate_running_statistics(window, quantiles):
                by_row = statistic.set_axis(statistic.index.get_level_values(-1))
                # Each row gets the statistic of the rows that precede it in `direction`.
                preceding = by_row.reindex(values.index[::direction]).ffill().shift()
                yield preceding.to_numpy()[::direction], penalty


def _generate_leave_one_out_statistics(
    values: pd.DataFrame, is_excluded: Mask
) -> Iterator[tuple[Floats, float]]:
    """Yield each row's sum, mean and standard deviation of the other rows, with penalty 0."""
    included = values.where(np.broadcast_to(~is_excluded[:, None], values.shape))
    counts = _sum_other_rows(included * 0 + 1)  # NaN cells are not counted
    sums = _sum_other_rows(included)
    sums_of_squares = _sum_other_rows(included**2)
    variances = ((sums_of_squares - sums**2 / counts) / (counts - 1)).clip(lower=0)
    for statistic in (sums, sums / counts, variances**0.5):
        yield np.asarray(statistic), 0.0


def _sum_other_rows(values: pd.DataFrame) -> pd.DataFrame:
    """Return, for each cell, the sum of the other cells of its column, ignoring NaN."""
    return values.sum() - values.fillna(0)


def _generate_running_statistics(
    window: Any, quantiles: tuple[float, ...]
) -> Iterator[tuple[pd.DataFrame, float]]:
    """Yield each statistic of the pandas expanding `window`, and its penalty."""
    yield window.sum(), 0.0
    yield window.mean(), 0.0
    counts = window.count()
    standard_deviations = window.std()
    rare_statistics = [
        counts,
        standard_deviations,
        standard_deviations**2,
        standard_deviations / counts**0.5,  # the standard error of the mean
        standard_deviations * (1 - 1 / counts) ** 0.5,  # with divisor n, not n − 1
        window.min(),
        window.max(),
        *map(window.quantile, quantiles),
    ]
    for statistic in rare_statistics:
        yield statistic, _RARE_STATISTIC_PENALTY
