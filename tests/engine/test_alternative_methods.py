"""Tests of the alternatives to stepwise selection, such as the lasso, Bayes, RFE and trees."""

import numpy as np
import pytest
from problems import make_dataset, make_study, run_trace

import stepaway
from stepaway.engine.aggregation.accumulator import MetricAccumulator, accumulate_outcomes
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.families import FAMILIES
from stepaway.engine.methods import Method
from stepaway.engine.settings import SettingError

BAYES_METHOD = {"procedure": "bayes", "prior_mean": 0.3, "prior_sd": 0.5, "prior_sigma": 20}


def run_methods(methods, **settings):
    """Run two interpreted replicates, and return a metric accumulator for each of `methods`."""
    study = make_study(methods=methods, **settings)
    cell_accumulator = accumulate_outcomes(
        study, 0, simulate_outcomes(study, 0, 2, is_compiled=False)
    )
    return [MetricAccumulator(cell_accumulator, index) for index in range(len(methods))]


def test_oracle_full_and_shortlist_use_the_expected_terms():
    dataset = make_dataset(candidates=20)
    oracle_terms = run_trace(dataset, procedure="oracle").final_state.term_indices
    assert sorted(oracle_terms) == dataset.true_term_indices
    assert len(run_trace(dataset, procedure="full").final_state.term_indices) == 20
    allowed_mask = run_trace(dataset, procedure="shortlist", others=3).final_state.allowed_mask
    assert allowed_mask.sum() == 8
    assert allowed_mask[dataset.true_term_indices].all()


@pytest.mark.parametrize("candidate_count", [10, 150])
def test_bayes_estimates_match_the_closed_form_posterior_mean(candidate_count):
    dataset = make_dataset(candidates=candidate_count)
    design = np.column_stack([np.ones(100), dataset.x.T])
    precision = np.diag([0] + [(20 / 0.5) ** 2] * candidate_count)
    expected = np.linalg.solve(
        design.T @ design + precision,
        design.T @ dataset.y + precision @ np.full(candidate_count + 1, 0.3),
    )
    state = run_trace(dataset, **BAYES_METHOD).final_state
    np.testing.assert_allclose([state.intercept, *state.estimates], expected)


def test_metrics_that_do_not_apply_to_a_method_are_none():
    methods = [{"procedure": "lasso"}, {"procedure": "ridge"}, BAYES_METHOD, {"procedure": "rfe"}]
    lasso, ridge, bayes, rfe = run_methods(methods, candidates=8)
    for accumulator in (lasso, ridge, bayes):
        assert accumulator.estimate_metric("rmse_out").value > 0
        for metric in ("significant", "steps"):
            assert accumulator.estimate_metric(metric).value is None
        assert (accumulator.estimate_metric("coverage").value is None) == (accumulator is not bayes)
    for accumulator in (ridge, bayes):
        for metric in ("selected", "nuisance_share", "empty"):
            assert accumulator.estimate_metric(metric).value is None
    assert lasso.estimate_metric("selected").value > 0
    assert rfe.estimate_metric("coverage").value > 0


def test_lasso_ridge_and_rfe_predict_a_logistic_response_and_bayes_rejects_it():
    methods = [{"procedure": name} for name in ("lasso", "ridge", "rfe")]
    for accumulator in run_methods(methods, candidates=6, observations=300, response="logistic"):
        assert accumulator.estimate_metric("auc_out").value > 0.7
    with pytest.raises(SettingError, match="linear response only, got logistic"):
        Method(**BAYES_METHOD).check_data_shape(100, 5, 5, FAMILIES["logistic"])


def test_replicate_with_too_few_events_to_cross_validate_counts_as_failed():
    (lasso,) = run_methods(
        [{"procedure": "lasso"}], candidates=5, response="logistic", base_rate=0.001
    )
    assert lasso.estimate_metric("failed").value == 1


def test_model_is_empty_when_no_term_passes_screening():
    methods = [{"procedure": name, "screen": 1e-9} for name in ("lasso", "rfe")]
    for accumulator in run_methods(methods, candidates=5, true_variables=0):
        assert accumulator.estimate_metric("screened").value == 0
        assert accumulator.estimate_metric("empty").value == 1


def test_trees_select_strong_effects_and_few_noise_terms():
    pytest.importorskip("lightgbm")
    dataset = make_dataset(candidates=30, observations=400, true_variables=3, sigma_y=5)
    state = run_trace(dataset, procedure="trees").final_state
    assert set(dataset.true_term_indices) <= set(state.term_indices)
    assert len(state.term_indices) < 8
    assert len(state.significant_terms) >= 3
    noise_dataset = make_dataset(candidates=30, observations=400, true_variables=0)
    assert len(run_trace(noise_dataset, procedure="trees").final_state.term_indices) < 3


def test_trees_select_weak_logistic_effects_without_a_warning(recwarn):
    pytest.importorskip("lightgbm")
    true_counts = []
    for replicate in range(10):
        dataset = make_dataset(replicate, response="logistic", candidates=20)
        selected_terms = run_trace(dataset, procedure="trees").final_state.term_indices
        true_counts.append(len(set(selected_terms) & set(dataset.true_term_indices)))
    assert np.mean(true_counts) >= 2  # Forward selection finds about twice as many.
    assert not recwarn.list


def test_rfe_rejects_more_columns_than_its_limit():
    def make_rfe_scenario(candidate_count, **method_settings):
        data = {"observations": 100, "candidates": candidate_count}
        return stepaway.make_scenario(data=data, method={"procedure": "rfe"} | method_settings)

    assert make_rfe_scenario(10_000)
    assert make_rfe_scenario(100_000, screen=0.05)
    with pytest.raises(
        stepaway.InputError, match="at most 10,000 columns with 100 rows, not 10,001"
    ):
        make_rfe_scenario(10_001)
