"""Tests of the GLM extension points, using a Poisson family with an offset."""

import math
from typing import NamedTuple

import numpy as np
import pytest
import statsmodels.api as sm
from problems import run_trace
from scipy.special import gammaln
from sklearn.linear_model import PoissonRegressor

from stepaway.engine.families.family import fit_calibration_slope
from stepaway.engine.families.glm import hooks
from stepaway.engine.families.logistic import LogisticFamily
from stepaway.engine.fitting import likelihood
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import allocate_sample, load_sample
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import run_method_on_rows
from stepaway.engine.trace.dataset import Dataset, Term
from stepaway.engine.tuning.folds import allocate_fold_workspace, assign_folds, hold_out_fold


class Poisson(NamedTuple):
    pass


likelihood.compute_mean.register(Poisson)(lambda poisson, eta: np.exp(eta))
likelihood.compute_link.register(Poisson)(lambda poisson, mean: math.log(mean))
likelihood.compute_variance.register(Poisson)(lambda poisson, mean: mean)
likelihood.compute_row_loss.register(Poisson)(
    lambda poisson, eta, y: np.exp(eta) - y * eta + gammaln(y + 1)
)


@likelihood.fit_null_intercept.register(Poisson)
def fit_null_intercept(poisson, response, row_count):
    return math.log(response.y[:row_count].sum() / np.exp(response.offset[:row_count]).sum())


@hooks.compute_null_deviance.register(Poisson)
def compute_null_deviance(poisson, response, row_count):
    eta = fit_null_intercept(poisson, response, row_count) + response.offset[:row_count]
    return 2 * likelihood.compute_total_loss(poisson, eta, response)


@likelihood.measure_accuracy.register(Poisson)
def measure_accuracy(poisson, eta, response, out):
    out[0] = likelihood.compute_total_loss(poisson, eta, response) / len(eta)


class PoissonFamily(LogisticFamily):
    """Inherits only labels and data generation from `LogisticFamily`; neither is tested here."""

    likelihood = Poisson()
    has_offset = True
    is_binary = False


def make_count_dataset(seed, column_count=6):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(column_count, 200))
    offset = rng.normal(size=200)
    y = rng.poisson(np.exp(0.5 + 0.4 * x[0] - 0.2 * x[3] + offset)).astype(float)
    terms = [Term(f"x{index}", (f"x{index}",)) for index in range(column_count)]
    return Dataset(terms, x, Response(y, offset), PoissonFamily())


def fit_reference(dataset, columns):
    design = np.column_stack([np.ones(len(dataset.y)), dataset.x[list(columns)].T])
    model = sm.GLM(dataset.y, design, sm.families.Poisson(), offset=dataset.response.offset)
    return model.fit(tol=1e-12)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("procedure", ["forward", "backward"])
def test_aic_path_and_estimates_match_statsmodels(procedure, seed):
    dataset = make_count_dataset(seed)
    model = set() if procedure == "forward" else set(range(6))
    expected_path = []
    while True:
        movable_terms = set(range(6)) - model if procedure == "forward" else model
        aic_by_term = {term: fit_reference(dataset, model ^ {term}).aic for term in movable_terms}
        best_term = min(aic_by_term, key=aic_by_term.get)
        if aic_by_term[best_term] >= fit_reference(dataset, model).aic:
            break
        model = model ^ {best_term}
        expected_path.append(best_term)
    trace = run_trace(dataset, procedure=procedure, criterion="aic")
    assert [frame.term_index for frame in trace.move_frames] == expected_path
    state = trace.final_state
    expected = fit_reference(dataset, state.column_indices)
    np.testing.assert_allclose(state.limiting_coefficients, expected.params, atol=1e-7)
    np.testing.assert_allclose(state.intervals.lower, expected.conf_int()[1:, 0], atol=1e-7)
    assert trace.compute_criterion(state) == pytest.approx(expected.aic)
    assert state.fit_measures["log_loss_in"] == pytest.approx(-expected.llf / 200)


def test_backward_elimination_by_wald_bounds_matches_statsmodels():
    dataset = make_count_dataset(0, column_count=40)
    model = list(range(40))
    while (p_values := fit_reference(dataset, model).pvalues[1:]).max() > 0.1:
        del model[p_values.argmax()]
    method = Method(procedure="backward")
    selector = dataset.create_selector([method])
    run_method_on_rows(
        selector,
        method.build_parameters(),
        dataset.x,
        dataset.response,
        selector.all_row_indices,
        [],
    )
    assert np.flatnonzero(selector.fit.model.included_mask).tolist() == model


def test_lasso_satisfies_the_kkt_conditions():
    dataset = make_count_dataset(1)
    trace = run_trace(dataset, procedure="lasso")
    state = trace.final_state
    eta = (
        state.intercept
        + state.estimates @ dataset.x[state.column_indices]
        + dataset.response.offset
    )
    scores = dataset.x @ (dataset.y - np.exp(eta)) / dataset.x.std(axis=1) / 200
    penalty = np.abs(scores).max()
    assert {0, 3} <= set(state.term_indices)
    np.testing.assert_allclose(
        scores[state.column_indices], penalty * np.sign(state.estimates), rtol=1e-5
    )


def test_ridge_matches_scikit_learn():
    dataset = make_count_dataset(2)
    trace = run_trace(dataset, procedure="ridge")
    exposure = np.exp(dataset.response.offset)
    scales = dataset.x.std(axis=1)
    alpha = trace.frames[-2].penalty / exposure.mean()
    expected = PoissonRegressor(alpha=alpha, solver="newton-cholesky", tol=1e-12)
    expected.fit(dataset.x.T / scales, dataset.y / exposure, sample_weight=exposure)
    estimates = (expected.coef_ / scales)[trace.final_state.column_indices]
    np.testing.assert_allclose(trace.final_state.estimates, estimates, atol=1e-7)


def test_calibration_slope_accounts_for_the_offset():
    dataset = make_count_dataset(0)
    fit = dataset.create_selector([Method()]).fit
    slope = fit_calibration_slope(fit, dataset.x[0] + dataset.response.offset, dataset.response)
    assert slope == pytest.approx(fit_reference(dataset, [0]).params[1], abs=1e-5)


def test_offset_and_event_indicator_are_indexed_with_their_rows():
    y = np.arange(10.0)
    response = Response(y, offset=y + 100, event=y % 2)
    sample = allocate_sample([1], Response(*np.zeros((3, 10))))
    load_sample(sample, y[None], response, np.array([7, 2, 4]))
    assert [array[:3].tolist() for array in sample.response] == [
        [7, 2, 4],
        [107, 102, 104],
        [1, 0, 0],
    ]
    fold_workspace = allocate_fold_workspace(1, response, False, False)
    assign_folds(fold_workspace, y, 5)
    hold_out_fold(fold_workspace, y[None], response, np.arange(10), 1)
    assert [array[:2].tolist() for array in fold_workspace.held_out_response] == [
        [3, 2],
        [103, 102],
        [1, 0],
    ]
