"""Tests of invariants that hold for every search, and of numerically degenerate inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import STEPWISE_METHODS, list_moves, make_dataset, make_dataset_from_blocks, run_trace
from scipy import stats

from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.numerics.distributions import compute_log_p_value, get_critical_value

ALPHA_STRATEGY = st.floats(0.001, 1)
METHOD_STRATEGY = st.builds(
    lambda search, criterion, enter, remove: (
        search | {"criterion": criterion, "enter": enter, "remove": remove}
    ),
    st.sampled_from(STEPWISE_METHODS),
    st.sampled_from(["p-value", "aic", "bic"]),
    ALPHA_STRATEGY,
    ALPHA_STRATEGY,
)
RESPONSE_STRATEGY = st.sampled_from(["linear", "logistic"])


@pytest.fixture
def noise():
    return np.random.default_rng(0).standard_normal((6, 400))


@given(st.integers(0, 10**6), RESPONSE_STRATEGY, METHOD_STRATEGY)
def test_path_is_invariant_to_scaling_shifting_and_permuting_columns(replicate, response, method):
    dataset = make_dataset(replicate, observations=80, candidates=7, response=response)
    is_logistic = dataset.family.name == "logistic"
    rng = np.random.default_rng(replicate)
    order = rng.permutation(7)
    scales = rng.choice([-1, 1], 7) * 10 ** rng.uniform(-8, 8, 7)
    x = (dataset.x + rng.uniform(-1e5, 1e5, (7, 1))) * scales[:, None]
    y = dataset.y if is_logistic else 1e4 * dataset.y - 1e8
    transformed_trace = run_trace(make_dataset_from_blocks(x[order], y, is_logistic), **method)
    moves = [(action, order[term]) for action, term in list_moves(transformed_trace)]
    assert moves == list_moves(run_trace(dataset, **method))


@given(
    st.integers(0, 10**6), st.integers(4, 14), st.integers(1, 12), st.booleans(), METHOD_STRATEGY
)
def test_search_on_degenerate_data_ends_with_a_stop_reason_and_finite_estimates(
    seed, row_count, term_count, is_logistic, method
):
    rng = np.random.default_rng(seed)
    blocks = [rng.integers(0, 2, (row_count, rng.integers(1, 4))) for _ in range(term_count)]
    dataset = make_dataset_from_blocks(blocks, rng.integers(0, 2, row_count), is_logistic)
    trace = run_trace(dataset, **method)
    assert trace.stop_reason in STOP_REASONS[1:]
    assert np.isfinite(trace.final_state.estimates).all()
    assert len(trace.final_state.column_indices) <= row_count - 2


@given(st.floats(1e-6, 300), st.integers(1, 60), st.integers(0, 100_000))
def test_log_p_value_matches_scipy(statistic, df, residual_df):
    distribution = stats.f(df, residual_df) if residual_df else stats.chi2(df)
    if distribution.sf(statistic) > 1e-280:
        expected = pytest.approx(distribution.logsf(statistic), rel=1e-8, abs=1e-9)
        assert compute_log_p_value(statistic, df, residual_df) == expected


def test_log_p_value_is_accurate_when_the_p_value_underflows():
    assert compute_log_p_value(1e6, 2, 0) == pytest.approx(-5e5)
    assert compute_log_p_value(1e12, 2, 500) == pytest.approx(-250 * np.log1p(2e12 / 500))


def test_strongest_term_enters_first_when_p_values_underflow(noise):
    y = noise[0]
    two_column_block = np.column_stack([y + 1e-4 * noise[3], noise[4]])
    blocks = [y + 1e-2 * noise[1], two_column_block, y + 1e-3 * noise[2]]
    trace = run_trace(make_dataset_from_blocks(blocks, y))
    assert trace.move_frames[0].test.p_value == 0
    assert trace.move_frames[0].term_index == 1


@pytest.mark.parametrize("procedure", ["forward", "backward"])
def test_constant_duplicate_and_collinear_columns_are_skipped_as_aliased(noise, procedure):
    a, b = noise[:2]
    blocks = [np.full(400, 0.1), a, 2.54 * a, b, a + b]
    trace = run_trace(make_dataset_from_blocks(blocks, 3 * a - b + noise[2]), procedure=procedure)
    # A tie between duplicate columns is resolved in favour of the lower index.
    assert trace.final_state.term_indices == (1, 3)
    assert trace.find_aliased_candidates(trace.final_state) == [0, 2, 4]


def test_backward_elimination_can_remove_all_terms_or_none(noise):
    noise_dataset = make_dataset_from_blocks(noise[1:], noise[0])
    all_removed = run_trace(noise_dataset, procedure="backward", remove=1e-9)
    assert all_removed.final_state.term_indices == ()
    assert all_removed.stop_reason == "no candidates left"
    assert all_removed.final_state.intercept == pytest.approx(noise[0].mean())

    signal_dataset = make_dataset_from_blocks(noise[1:], noise.sum(axis=0))
    none_removed = run_trace(signal_dataset, procedure="backward")
    assert len(none_removed.final_state.term_indices) == 5
    assert none_removed.stop_reason == "nothing qualifies"


def test_forward_selection_stops_when_degrees_of_freedom_are_exhausted():
    trace = run_trace(make_dataset(observations=6, candidates=8), enter=1)
    assert len(trace.move_frames) == 4
    assert trace.stop_reason == "no degrees of freedom left"


def test_path_is_invariant_to_a_shift_of_1e9():
    dataset = make_dataset(candidates=20)
    shifted_dataset = make_dataset_from_blocks(dataset.x + 1e9, dataset.y + 1e9)
    assert list_moves(run_trace(shifted_dataset)) == list_moves(run_trace(dataset))


@pytest.mark.parametrize("test", ["score", "likelihood-ratio"])
def test_complete_separation_is_reported_without_coefficients(noise, test):
    separating_column = noise[0] + noise[1]
    dataset = make_dataset_from_blocks(
        [noise[3], separating_column], separating_column > 0, logistic=True
    )
    forward = run_trace(dataset, test=test)
    assert forward.stop_reason == "separation"
    assert forward.refused_term_index == 1
    assert not forward.has_failed
    assert forward.coefficients == {}

    backward = run_trace(dataset, procedure="backward", test=test)
    assert backward.stop_reason == "separation"
    assert backward.has_failed
    assert backward.coefficients == {}


def test_strong_effect_without_separation_is_fitted(noise):
    dataset = make_dataset_from_blocks([noise[0]], noise[0] + 0.03 * noise[1] > 0, logistic=True)
    trace = run_trace(dataset)
    assert trace.stop_reason == "no candidates left"
    assert trace.final_state.estimates[0] > 20


@pytest.mark.parametrize("alpha", [1e-12, 0.05, 0.99])
@pytest.mark.parametrize(("df", "residual_df"), [(1, 1), (1, 90), (7, 3), (60, 10**6)])
def test_critical_value_has_tail_probability_alpha(alpha, df, residual_df):
    critical_value = get_critical_value(alpha, df, residual_df)
    assert stats.f.sf(critical_value, df, residual_df) == pytest.approx(alpha, rel=1e-8, abs=0)
