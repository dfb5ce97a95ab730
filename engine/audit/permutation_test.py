"""Test the global null hypothesis by repeating the selection on permuted candidates."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stepaway.engine.aggregation.sums import Estimate, estimate_mean
from stepaway.engine.audit.resampler import (
    PERMUTATION_STREAM,
    CheckNotApplicableError,
    Resampler,
    ResamplingWorkspace,
)
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import MIN_GROUPS, GroupedRows
from stepaway.engine.trace.dataset import Dataset

_MIN_PERMUTATIONS = 19  # the fewest with which the p-value can reach 0.05


@dataclass(frozen=True)
class PermutationTestResult:
    """Holds the result of the permutation test. The field names are JSON keys.

    "Fit" is the partial R², or McFadden's R², given any forced terms. The fields keep their
    defaults if no valid test could be made.
    """

    p_value: float | None = None  # the larger of two, if dependent rows are suspected
    independent_p_value: float | None = None  # None if the rows are known to be dependent
    as_good: int | None = None  # permutations that rank as high, by first step or by fit
    first_step_as_good: int | None = None  # permutations with at least as strong a first step
    fit_as_good: int | None = None  # permutations with at least as large a fit
    fit: float | None = None  # on the observed data
    median_fit: float | None = None  # over the permutations
    high_fit: float | None = None  # 95th percentile over the permutations
    size: Estimate = field(default_factory=Estimate)  # mean number of unforced terms selected


class _SelectionScore(NamedTuple):
    first_step_statistic: float
    r_squared: float
    term_count: float  # without forced terms; NaN if there is no model


def run_permutation_test(dataset: Dataset, resampler: Resampler) -> PermutationTestResult:
    """Run the permutation test, or raise `CheckNotApplicableError` if it would not be valid."""
    structure = resampler.structure
    if resampler.resample_count < _MIN_PERMUTATIONS:
        raise CheckNotApplicableError(f"it takes at least {_MIN_PERMUTATIONS} resamples")
    if isinstance(structure, GroupedRows) and structure.unit_count < MIN_GROUPS:
        raise CheckNotApplicableError(
            f"{structure.unit_count} groups are too few; it takes {MIN_GROUPS}"
        )
    if resampler.method.build_parameters().splits_sample:
        raise CheckNotApplicableError(
            "the second half of the rows already gives an independent test"
        )
    if dataset.forced_column_mask.all():
        raise CheckNotApplicableError("every column is kept in the model")
    return compare_with_permutations(dataset, resampler)


def compare_with_permutations(dataset: Dataset, resampler: Resampler) -> PermutationTestResult:
    """Rank the selection on the observed data among selections on permuted candidates.

    The p-value is (1 + permutations that rank as high) / (1 + permutations). The candidates are
    permuted and the response is not, which works for any family and any row structure.
    """
    forced_mask = dataset.forced_column_mask
    permute_candidates = resampler.structure.make_permuter(
        dataset.x[~forced_mask], dataset.x[forced_mask]
    )

    def score_permutation(workspace: ResamplingWorkspace, index: int) -> _SelectionScore:
        random = resampler.make_random_generator(PERMUTATION_STREAM, index)
        workspace.x[~forced_mask] = permute_candidates(random)
        return _score_selection(workspace, dataset)

    observed_score = _score_selection(
        ResamplingWorkspace(dataset, resampler.method, resampler.is_compiled), dataset
    )
    scores = [observed_score, *resampler.run_resamples(dataset, score_permutation)]
    first_step_statistics, r_squared_values, term_counts = np.array(scores).T
    first_step_ranks = _count_others_at_least(first_step_statistics)
    fit_ranks = _count_others_at_least(r_squared_values)
    # The test statistic is the better (smaller) of the two ranks. The first step breaks ties.
    combined_ranks = np.minimum(first_step_ranks, fit_ranks) * (len(scores) + 1) + first_step_ranks
    as_extreme_count = int((combined_ranks[1:] <= combined_ranks[0]).sum())
    p_value = (as_extreme_count + 1) / len(scores)
    return PermutationTestResult(
        p_value=p_value,
        independent_p_value=p_value if resampler.structure.kind == "independent" else None,
        as_good=as_extreme_count,
        first_step_as_good=int(first_step_ranks[0]),
        fit_as_good=int(fit_ranks[0]),
        fit=observed_score.r_squared,
        median_fit=float(np.median(r_squared_values[1:])),
        high_fit=float(np.quantile(r_squared_values[1:], 0.95)),
        size=estimate_mean(term_counts[1:]),
    )


def _count_others_at_least(scores: Floats) -> Ints:
    """Return, for each score, the number of other scores that are at least as large."""
    return len(scores) - 1 - np.searchsorted(np.sort(scores), scores)


def _score_selection(workspace: ResamplingWorkspace, dataset: Dataset) -> _SelectionScore:
    """Run the selection on the workspace's current `x`, and return its test statistics.

    A search that stopped at separation is scored on the model that it had reached. Scores are
    rounded, so that tables which differ only by rounding error tie.
    """
    first_step_out = np.zeros(2)
    has_model = workspace.run_selection(first_step_out=first_step_out)
    first_step_statistic = float(f"{first_step_out[0]:.7g}")
    if not has_model:
        return _SelectionScore(first_step_statistic, 0.0, math.nan)
    initial_deviance = first_step_out[1]
    gain = max(initial_deviance - workspace.compute_deviance(), 0.0)
    r_squared = dataset.family.compute_r_squared(gain, initial_deviance, len(dataset.y))
    return _SelectionScore(
        first_step_statistic,
        round(float(r_squared), 7),
        workspace.selected_mask.sum() - dataset.forced_mask.sum(),
    )
