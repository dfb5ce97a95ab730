"""Tests of exact sums, accumulator merging and Monte Carlo standard errors."""

import itertools
from fractions import Fraction
from functools import cache, reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import make_study, snapshot_accumulator
from scipy import stats

from stepaway.engine.aggregation.accumulator import (
    CellAccumulator,
    MetricAccumulator,
    accumulate_outcomes,
)
from stepaway.engine.aggregation.sums import (
    ExactSums,
    compute_exact_sums,
    estimate_mean,
    estimate_proportion,
)
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.store.encoding import decode_accumulator, encode_accumulator
from stepaway.teaching.exact import compute_streak_probability

METHODS = [{}, {"procedure": "oracle"}]
STUDY = make_study(methods=METHODS, baseline="forward", candidates=12, true_variables=1, sigma_y=40)


@cache
def get_outcomes():
    return simulate_outcomes(STUDY, 0, 60, is_compiled=False)


@given(st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=50))
def test_exact_sums_have_no_rounding_error(values):
    assert sum(map(Fraction, compute_exact_sums(np.array(values)))) == sum(map(Fraction, values))


@given(st.sets(st.integers(1, 59)), st.randoms())
def test_merged_accumulator_does_not_depend_on_chunk_boundaries_or_order(split_indices, rng):
    boundaries = [0, *sorted(split_indices), 60]
    accumulators = [
        accumulate_outcomes(STUDY, start, get_outcomes()[start:stop])
        for start, stop in itertools.pairwise(boundaries)
    ]
    rng.shuffle(accumulators)
    merged = reduce(CellAccumulator.__add__, accumulators)
    expected = accumulate_outcomes(STUDY, 0, get_outcomes())
    assert snapshot_accumulator(merged) == snapshot_accumulator(expected)


def test_accumulator_encoding_round_trips():
    accumulator = accumulate_outcomes(STUDY, 0, get_outcomes())
    decoded = decode_accumulator(encode_accumulator(accumulator))
    assert snapshot_accumulator(decoded) == snapshot_accumulator(accumulator)


@given(st.integers(0, 50), st.integers(0, 50))
def test_proportion_estimate_equals_the_mean_of_indicators(success_count, failure_count):
    expected = estimate_mean([1] * success_count + [0] * failure_count)
    assert estimate_proportion(success_count, success_count + failure_count) == expected


def test_standard_errors_of_means_and_paired_differences_match_scipy():
    cell_accumulator = accumulate_outcomes(STUDY, 0, get_outcomes())
    forward = MetricAccumulator(cell_accumulator, 0)
    oracle = MetricAccumulator(cell_accumulator, 1)
    errors = get_outcomes()[:, :, OUTCOME_FIELDS.index("rmse_out")]
    for estimate, values in [
        (forward.estimate_metric("rmse_out"), errors[:, 0]),
        (oracle.estimate_difference("rmse_out"), errors[:, 1] - errors[:, 0]),
    ]:
        assert (estimate.value, estimate.mcse) == pytest.approx((values.mean(), stats.sem(values)))
    assert forward.get_extreme_replicate("worst") == errors[:, 0].argmax()


def test_replicates_with_an_undefined_metric_are_excluded_from_its_count():
    forward = MetricAccumulator(accumulate_outcomes(STUDY, 0, get_outcomes()), 0)
    defined_count = forward.estimate_metric("correlation_in").replicates
    empty_model_count = forward.get_value_counts("selected")[0]
    assert defined_count == 60 - empty_model_count
    assert defined_count < 60
    assert forward.estimate_metric("screened").value is None


def test_standard_error_of_a_ratio_matches_its_empirical_standard_deviation():
    rng = np.random.default_rng(0)
    selected_counts = rng.poisson(6, (500, 200))
    nuisance_counts = rng.binomial(selected_counts, selected_counts / (selected_counts + 4))
    sums = ExactSums.from_values(
        ["ratio"], nuisance_counts[None].astype(float), selected_counts[None].astype(float)
    )
    estimates = sums.compute_estimates(["ratio"])
    assert estimates.mcse.mean() == pytest.approx(estimates.value.std(), rel=0.1)


@pytest.mark.parametrize("length", range(1, 14))
def test_streak_probability_matches_exhaustive_enumeration(length):
    sequences = [f"{number:012b}" for number in range(2**12)]
    match_count = sum("0" * length in bits or "1" * length in bits for bits in sequences)
    assert compute_streak_probability(12, length) == pytest.approx(match_count / 2**12)
