"""Tests of the four audit checks, calibrated by simulation."""

from dataclasses import replace

import numpy as np
import pytest
from problems import make_dataset, make_dataset_from_blocks, run_trace
from scipy import stats

from stepaway.engine.audit.checks import run_checks
from stepaway.engine.audit.cross_validation import run_cross_validation
from stepaway.engine.audit.decoys import run_decoy_check
from stepaway.engine.audit.permutation_test import compare_with_permutations, run_permutation_test
from stepaway.engine.audit.resampler import Resampler
from stepaway.engine.audit.stability import run_stability_check
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods import Method
from stepaway.engine.sampling.row_structure import IndependentRows

pytestmark = pytest.mark.usefixtures("compiled")


def make_resampler(dataset, resample_count, seed=0, is_compiled=True, **method_settings):
    return Resampler(
        method=Method(**method_settings),
        structure=IndependentRows(np.arange(len(dataset.y))),
        resample_count=resample_count,
        seed=seed,
        is_compiled=is_compiled,
        worker_count=1,
        progress_callback=lambda: True,
    )


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_permutation_p_value_is_uniform_on_pure_noise(response):
    settings = {"observations": 50, "candidates": 8, "true_variables": 0, "response": response}
    ranks = []
    for replicate in range(400):
        dataset = make_dataset(replicate, **settings)
        resampler = make_resampler(dataset, 9, replicate)
        ranks.append(compare_with_permutations(dataset, resampler).as_good)
    assert stats.chisquare(np.bincount(ranks, minlength=10)).pvalue > 1e-3


@pytest.mark.parametrize("is_logistic", [False, True])
def test_permutation_p_value_is_uniform_when_candidates_are_proxies_of_a_forced_term(is_logistic):
    ranks = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        forced_column = rng.standard_normal(100)
        y = forced_column + rng.logistic(size=100)
        proxies = forced_column + 0.3 * rng.standard_normal((6, 100))
        dataset = make_dataset_from_blocks(
            [forced_column, *proxies], y > 0 if is_logistic else y, is_logistic
        )
        forced_term = replace(dataset.terms[0], is_forced=True)
        dataset = replace(dataset, terms=[forced_term, *dataset.terms[1:]])
        ranks.append(compare_with_permutations(dataset, make_resampler(dataset, 4, seed)).as_good)
    assert stats.chisquare(np.bincount(ranks, minlength=5)).pvalue > 1e-3


def test_cross_validated_error_includes_a_fold_whose_fit_fails():
    dataset = make_dataset_from_blocks([np.sin(np.arange(40))], np.arange(40) == 3, logistic=True)
    result = run_cross_validation(dataset, make_resampler(dataset, 10))
    assert result.fits == 9
    assert result.cross_validated > run_trace(dataset).final_state.fit_measures["log_loss_in"]


@pytest.mark.parametrize(("response", "metric"), [("linear", "rmse"), ("logistic", "log_loss")])
def test_cross_validated_error_estimates_the_holdout_error(response, metric):
    settings = {"observations": 200, "holdout": 2000, "candidates": 40, "response": response}
    cv_errors, training_errors, holdout_errors, subset_holdout_errors = np.zeros((4, 80))
    for replicate in range(80):
        dataset = make_dataset(replicate, **settings)
        result = run_cross_validation(dataset, make_resampler(dataset, 10))
        cv_errors[replicate] = result.cross_validated
        measures = run_trace(dataset).final_state.fit_measures
        training_errors[replicate] = measures[f"{metric}_in"]
        holdout_errors[replicate] = measures[f"{metric}_out"]
        subset = replace(dataset, x=dataset.x[:, :180], response=Response(dataset.y[:180]))
        subset_measures = run_trace(subset).final_state.fit_measures
        subset_holdout_errors[replicate] = subset_measures[f"{metric}_out"]
    # Ten folds estimate the error of a search on 90% of the rows, which is slightly higher.
    assert stats.ttest_rel(cv_errors, subset_holdout_errors).pvalue > 1e-3
    assert stats.ttest_rel(training_errors, holdout_errors).pvalue < 1e-9
    assert abs(np.mean(cv_errors - holdout_errors)) < abs(np.mean(training_errors - holdout_errors))


@pytest.fixture
def single_effect_dataset():
    """Return a dataset in which t0 has a strong effect and t1 is orthogonal to the response."""
    noise = np.random.default_rng(0).standard_normal((3, 300))
    design = np.column_stack([np.ones(300), noise[0], noise[2]])
    orthogonal_column = noise[1] - design @ np.linalg.lstsq(design, noise[1])[0]
    return make_dataset_from_blocks([noise[0], orthogonal_column], -3 * noise[0] + noise[2])


def test_decoy_selection_rate_matches_theory(single_effect_dataset):
    decoys = run_decoy_check(single_effect_dataset, make_resampler(single_effect_dataset, 2000))
    assert abs(decoys.any_in.value - (1 - 0.95**2)) < 4 * decoys.any_in.mcse
    assert decoys.ahead == [0, decoys.any_in.value]


def test_stability_check_reports_selection_frequency_and_sign(single_effect_dataset):
    resampler = make_resampler(single_effect_dataset, 1000)
    stability = run_stability_check(single_effect_dataset, resampler, selected_terms=[0])
    assert (stability.chosen[0], stability.positive[0]) == (1, 0)
    assert stability.models == (2 if stability.chosen[1] > 0 else 1)
    assert stability.same_model.value == pytest.approx(1 - stability.chosen[1])
    # The t statistic of t1 is 0 on all rows, so its variance is 0.3 on a subsample of 70%.
    assert stability.chosen[1] == pytest.approx(2 * stats.norm.sf(1.97 / 0.3**0.5), abs=0.004)


def test_decoys_outrank_the_weakest_selected_term_in_forward_and_backward_search():
    dataset = make_dataset(observations=200, candidates=20, true_variables=0)
    weakest_term = run_trace(dataset, criterion="aic").final_state.term_indices[-1]
    for procedure in ("forward", "backward"):
        resampler = make_resampler(dataset, 200, procedure=procedure, criterion="aic")
        assert run_decoy_check(dataset, resampler).ahead[weakest_term] > 0.5


def test_decoy_count_of_a_backward_search_is_limited_by_the_row_count():
    dataset = make_dataset(observations=20, candidates=12)
    assert run_decoy_check(dataset, make_resampler(dataset, 5, procedure="backward")).count == 6


def test_check_results_do_not_depend_on_the_worker_count():
    trace = run_trace(make_dataset(candidates=15))
    structure = IndependentRows(np.arange(100))
    serial = run_checks(trace, structure, None, 40, 0, 1, lambda progress: True)
    parallel = run_checks(trace, structure, None, 40, 0, 3, lambda progress: True)
    assert serial == parallel


def test_compiled_and_interpreted_checks_give_the_same_results():
    dataset = make_dataset(candidates=10, response="logistic")
    for run_check in (run_permutation_test, run_decoy_check):
        compiled_result = run_check(dataset, make_resampler(dataset, 19))
        interpreted_result = run_check(dataset, make_resampler(dataset, 19, is_compiled=False))
        assert compiled_result == interpreted_result
