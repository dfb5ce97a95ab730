"""Tests of complete and quasi-complete separation against linear programming and refits."""

from itertools import pairwise

import numpy as np
import pytest
import statsmodels.api as sm
from problems import (
    STEPWISE_METHODS,
    list_moves,
    make_dataset,
    make_dataset_from_blocks,
    make_study,
    run_trace,
)
from scipy.optimize import linprog

from stepaway.engine.aggregation.accumulator import MetricAccumulator, accumulate_outcomes
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.fitting.codes import NO_CONVERGENCE, STOP_REASONS
from stepaway.engine.methods import Method
from stepaway.engine.trace.tracer import Tracer
from stepaway.reports.narration.narrator import Narrator

RARE_EVENT_SETTINGS = {"response": "logistic", "base_rate": 0.03, "candidates": 50}


def is_separable(x, y):
    """Return whether a hyperplane strictly separates the events from the non-events."""
    signed_design = np.column_stack([np.ones(len(y)), x.T]) * (2 * y - 1)[:, None]
    margins = np.ones(len(y))
    return linprog(np.zeros(len(x) + 1), -signed_design, -margins, bounds=(None, None)).status == 0


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("method", [{}, {"criterion": "aic"}], ids=str)
def test_batch_and_trace_report_separation_exactly_when_the_data_are_separable(method):
    study = make_study(methods=[method], **RARE_EVENT_SETTINGS)
    stop_codes = simulate_outcomes(study, 0, 3000)[:, 0, 0].astype(int)
    assert NO_CONVERGENCE not in stop_codes
    # The last three replicates are separated by a very small margin.
    for replicate in (*range(12), 766, 1736, 2868):
        dataset = make_dataset(replicate, **RARE_EVENT_SETTINGS)
        trace = run_trace(dataset, **method)
        assert trace.stop_reason == STOP_REASONS[stop_codes[replicate]]
        if not trace.has_failed:
            terms = list(trace.final_state.term_indices)
            assert not is_separable(dataset.x[terms], dataset.y)
            if trace.refused_term_index is not None:
                terms.append(trace.refused_term_index)
            assert is_separable(dataset.x[terms], dataset.y) == (trace.stop_reason == "separation")


def test_likelihood_ratio_of_a_separating_term_equals_the_null_deviance():
    x = np.random.default_rng(0).standard_normal(40)
    dataset = make_dataset_from_blocks([x], x > 0, True)
    null_state = Tracer(dataset, Method(criterion="aic")).complete_trace().frames[0].state
    assert null_state.get_term_test(0).statistic == pytest.approx(null_state.deviance)


def make_quasi_separated_dataset(seed, row_count=150, separated_level=2):
    """Return a dataset and a mask of the rows at `separated_level` of t0, which are all events."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((4, row_count))
    factor = rng.integers(0, 2, row_count)
    y = 2 * factor - 1 + x[0] + 0.5 * x[1] + rng.logistic(size=row_count) > 0
    factor[:3] = 2
    y[:3] = True
    factor = (factor + separated_level - 2) % 3
    dataset = make_dataset_from_blocks([np.eye(3)[factor][:, 1:], *x], y, True)
    return dataset, factor == separated_level


@pytest.mark.parametrize("row_count", [150, 20_000])
@pytest.mark.parametrize("criterion", [{}, {"criterion": "aic"}], ids=str)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_quasi_separated_fit_matches_a_fit_without_the_separated_rows(search, criterion, row_count):
    dataset, separated_mask = make_quasi_separated_dataset(0, row_count)
    trace = run_trace(dataset, **search, **criterion)
    state = trace.final_state
    assert trace.stop_reason == "nothing qualifies"
    assert {0, 1} <= set(state.term_indices)
    is_finite_column = state.column_indices != 1
    design = sm.add_constant(dataset.x[state.column_indices[is_finite_column]].T[~separated_mask])
    fit = sm.Logit(dataset.y[~separated_mask], design).fit(disp=0, tol=1e-12)
    np.testing.assert_allclose(
        [state.intercept, *state.estimates[is_finite_column]], fit.params, rtol=1e-6
    )
    np.testing.assert_allclose(state.standard_errors[is_finite_column], fit.bse[1:], rtol=1e-6)
    assert state.deviance == pytest.approx(-2 * fit.llf, abs=1e-6)
    assert trace.coefficients["t0.1"] == np.inf
    assert state.diverged_mask.tolist() == [False, *~is_finite_column]


@pytest.mark.parametrize("criterion", [{}, {"criterion": "aic"}], ids=str)
@pytest.mark.parametrize("search", STEPWISE_METHODS, ids=str)
def test_path_is_unchanged_when_the_separated_level_is_the_reference_level(search, criterion):
    for seed in range(4):
        dataset, _ = make_quasi_separated_dataset(seed, separated_level=2)
        releveled_dataset, _ = make_quasi_separated_dataset(seed, separated_level=0)
        expected = run_trace(dataset, **search, **criterion)
        releveled = run_trace(releveled_dataset, **search, **criterion)
        state = releveled.final_state
        assert list_moves(expected) == list_moves(releveled)
        assert expected.final_state.deviance == pytest.approx(state.deviance, abs=1e-6)
        assert state.diverged_mask[0] == (0 in state.term_indices)


def test_likelihood_ratio_bounds_hold_under_quasi_separation():
    method = Method(procedure="bidirectional", start="full", criterion="bic")
    for seed in range(10):
        trace = Tracer(make_quasi_separated_dataset(seed, 80)[0], method).complete_trace()
        for previous_frame, frame in pairwise(trace.frames):
            if frame.action in ("enter", "remove"):
                state = previous_frame.state
                signs = np.where(np.isin(np.arange(5), state.term_indices), -1, 1)
                gains = signs * (state.statistics - np.log(80) * state.dfs)
                assert frame.term_index == gains.argmax()


def test_indicator_with_only_events_is_not_removed_by_its_wald_test():
    rng = np.random.default_rng(0)
    indicator = np.arange(200) < 25
    dataset = make_dataset_from_blocks(
        [indicator, rng.standard_normal(200)], indicator | (rng.random(200) < 0.3), True
    )
    for search in STEPWISE_METHODS:
        trace = run_trace(dataset, **search)
        assert (trace.selected_names, trace.stop_reason) == (["t0"], "nothing qualifies")


def test_iteration_limit_is_counted_and_narrated_as_non_convergence(monkeypatch):
    settings = {"response": "logistic", "candidates": 5, "true_variables": 2}
    for max_iterations, is_unconverged in ((200, False), (1, True)):
        monkeypatch.setattr("stepaway.engine.families.glm.irls._MAX_ITERATIONS", max_iterations)
        study = make_study(**settings)
        outcomes = simulate_outcomes(study, 0, 1, is_compiled=False)
        accumulator = MetricAccumulator(accumulate_outcomes(study, 0, outcomes), 0)
        assert accumulator.estimate_metric("no_convergence").value == is_unconverged
        assert accumulator.estimate_metric("separation").value == 0
        narrator = Narrator.from_trace(run_trace(make_dataset(**settings)))
        verdict = " ".join(narrator.narrate_verdict())
        assert ("did not converge" in verdict) == is_unconverged
