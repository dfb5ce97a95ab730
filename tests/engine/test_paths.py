"""Tests of selection paths, test statistics and coefficients against statsmodels."""

import itertools

import numpy as np
import pytest
from problems import STEPWISE_METHODS, list_moves, make_dataset, make_dataset_from_blocks, run_trace
from reference import ReferenceStepwise

from stepaway.engine.methods import Method
from stepaway.engine.trace.tracer import Tracer

CRITERIA = [{"enter": 0.15, "remove": 0.2}, {"criterion": "aic"}, {"criterion": "bic"}]
PROCESSES = [
    {},
    {"process": "random-walk"},
    {"process": "correlated", "correlation": 0.9},
    {"process": "correlated", "correlation": 0.7, "structure": "exchangeable"},
]


def assert_matches_reference(dataset, tolerance=1e-7, **method):
    """Assert that the trace of `method` matches `ReferenceStepwise`, and return the trace."""
    trace = run_trace(dataset, **method)
    reference = ReferenceStepwise(dataset, Method(**method))
    model, expected_stop_reason = reference.run()
    assert list_moves(trace) == [(step.action, step.term) for step in reference.steps]
    for frame, step in zip(trace.move_frames, reference.steps, strict=True):
        assert frame.test.statistic == pytest.approx(step.statistic, rel=tolerance, abs=1e-8)
        assert frame.test.p_value == pytest.approx(step.p_value, rel=100 * tolerance)
    assert list(trace.final_state.term_indices) == model
    assert expected_stop_reason == (
        trace.stop_reason if trace.stop_reason in ("cycle", "perfect fit") else None
    )
    fit = reference.fit(tuple(model))
    state = trace.final_state
    assert state.deviance == pytest.approx(-2 * fit.llf, rel=tolerance)
    if len(state.column_indices) == dataset.term_widths[model].sum():
        np.testing.assert_allclose([state.intercept, *state.estimates], fit.params, rtol=tolerance)
        np.testing.assert_allclose(state.standard_errors, fit.bse[1:], rtol=tolerance)
    return trace


@pytest.mark.parametrize("process", PROCESSES, ids=str)
@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_linear_path_matches_statsmodels(search, criterion, process):
    for replicate in range(5):
        dataset = make_dataset(replicate, observations=40, candidates=12, **process)
        assert_matches_reference(dataset, **search, **criterion)


@pytest.mark.parametrize("process", PROCESSES, ids=str)
@pytest.mark.parametrize("criterion", CRITERIA, ids=str)
@pytest.mark.parametrize("procedure", ["forward", "bidirectional"])
def test_path_with_more_candidates_than_rows_matches_statsmodels(procedure, criterion, process):
    dataset = make_dataset(observations=16, candidates=40, **process)
    assert_matches_reference(dataset, 1e-5, procedure=procedure, **criterion)


def test_wide_path_matches_statsmodels_until_a_perfect_fit():
    trace = assert_matches_reference(make_dataset(observations=36, candidates=220), 1e-5, enter=0.2)
    assert trace.stop_reason == "perfect fit"


@pytest.mark.parametrize("criterion", [*CRITERIA, {"test": "likelihood-ratio"}], ids=str)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_logistic_path_matches_statsmodels(search, criterion):
    for replicate, process in enumerate([{}, {"base_rate": 0.25}, *PROCESSES[2:]]):
        settings = {"observations": 150, "candidates": 8, "true_variables": 3}
        dataset = make_dataset(replicate, response="logistic", **settings, **process)
        assert_matches_reference(dataset, 1e-6, **search, **criterion)


@pytest.mark.parametrize("start", ["empty", "full"])
def test_likelihood_ratio_bounds_do_not_exclude_the_best_move(start):
    settings = {"candidates": 16, "response": "logistic", "process": "correlated"}
    method = Method(procedure="bidirectional", start=start, criterion="aic")
    for replicate in range(12):
        frames = Tracer(make_dataset(replicate, **settings), method).complete_trace().frames
        for previous_frame, frame in itertools.pairwise(frames):
            if frame.action in ("enter", "remove"):
                in_model = np.isin(np.arange(16), previous_frame.state.term_indices)
                gains = (previous_frame.state.statistics - 2) * np.where(in_model, -1, 1)
                assert frame.term_index == gains.argmax()


@pytest.mark.parametrize("response", ["linear", "logistic"])
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_path_after_screening_matches_statsmodels(search, response):
    dataset = make_dataset(observations=120, candidates=25, response=response)
    trace = assert_matches_reference(dataset, 1e-6, screen=0.2, **search)
    assert [frame.action for frame in trace.frames[:3]] == ["candidates", "screen", "start"]


@pytest.mark.parametrize("start", ["empty", "full"])
@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_cycling_path_matches_statsmodels(response, start):
    settings = {"observations": 150, "candidates": 10, "response": response}
    method = {"procedure": "bidirectional", "start": start, "enter": 0.4, "remove": 0.05}
    stop_reasons = [
        assert_matches_reference(make_dataset(replicate, **settings), 1e-6, **method).stop_reason
        for replicate in range(3)
    ]
    assert "cycle" in stop_reasons


def make_categorical_dataset(seed, is_logistic, is_nested=False):
    """Return three factors and three numeric terms. With `is_nested`, t2 is nested in t0."""
    rng = np.random.default_rng(seed)
    factors = [rng.integers(0, level_count, 160) for level_count in (3, 4, 6)]
    if is_nested:
        factors[0] = factors[2] // 2
    blocks = [np.eye(factor.max() + 1)[factor][:, 1:] for factor in factors]
    blocks += list(rng.standard_normal((3, 160)))
    signal = 0.5 * (factors[0] - 1) + 0.5 * (factors[1] == 2) + 0.5 * blocks[3]
    y = signal + rng.logistic(size=160)
    return make_dataset_from_blocks(blocks, y > 0 if is_logistic else y, is_logistic)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("is_logistic", [False, True])
@pytest.mark.parametrize("criterion", CRITERIA[:2], ids=str)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_path_with_multi_column_terms_matches_statsmodels(
    search, criterion, is_logistic, is_nested
):
    for seed in range(2):
        dataset = make_categorical_dataset(seed, is_logistic, is_nested)
        assert_matches_reference(dataset, 1e-6, **search, **criterion)


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_best_subset_matches_exhaustive_search(response, criterion):
    for replicate in range(4):
        settings = {"candidates": 7, "true_variables": 3, "response": response}
        dataset = make_dataset(replicate, process="correlated", correlation=0.8, **settings)
        reference = ReferenceStepwise(dataset, Method())
        subsets = [subset for size in range(8) for subset in itertools.combinations(range(7), size)]
        expected = min(subsets, key=lambda subset: getattr(reference.fit(subset), criterion))
        trace = run_trace(dataset, procedure="best-subset", criterion=criterion)
        assert sorted(trace.final_state.term_indices) == list(expected)


@pytest.mark.parametrize("test", ["score", "likelihood-ratio"])
@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_every_term_p_value_matches_statsmodels_at_every_step(response, test):
    dataset = make_dataset(candidates=8, response=response)
    method = Method(procedure="bidirectional", test=test)
    reference = ReferenceStepwise(dataset, method)
    for frame in Tracer(dataset, method).complete_trace().frames:
        model = list(frame.state.term_indices)
        for term in range(8):
            reduced_model = [index for index in model if index != term]
            _, expected_log_p, _ = reference.compute_term_test(
                reduced_model, term, term not in model
            )
            log_p = frame.state.get_term_test(term).log_p
            assert log_p == pytest.approx(expected_log_p, rel=1e-6, abs=1e-8)


def test_split_selects_on_the_first_half_and_estimates_on_the_second():
    dataset = make_dataset(observations=80, candidates=10)
    halves = [
        make_dataset_from_blocks(dataset.x[:, row_indices], dataset.y[row_indices])
        for row_indices in np.split(np.arange(80), 2)
    ]
    model, _ = ReferenceStepwise(halves[0], Method()).run()
    state = run_trace(dataset, procedure="split").final_state
    assert list(state.term_indices) == model
    np.testing.assert_allclose(
        state.estimates, ReferenceStepwise(halves[1], Method()).fit(state.term_indices).params[1:]
    )
