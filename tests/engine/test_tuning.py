"""Tests of tuned and penalised methods against scikit-learn and exact theory."""

import numpy as np
import pytest
import statsmodels.api as sm
from problems import make_dataset, make_dataset_from_blocks, make_study, run_trace
from scipy import stats
from scipy.special import expit
from sklearn.feature_selection import RFECV
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge, lasso_path
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold

from stepaway.engine.aggregation.accumulator import MetricAccumulator, accumulate_outcomes
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.trace.dataset import generate_dataset

DESIGNS = {
    "independent": {"candidates": 20},
    "wide": {"candidates": 150, "observations": 50},
    "tall": {"candidates": 8, "observations": 300},  # This design's folds are condensed.
    "correlated": {"candidates": 30, "process": "correlated", "correlation": 0.9},
    "random-walk": {"candidates": 30, "process": "random-walk"},
}
LOGISTIC_EFFECT = {"effect": {"values": [0.6, -0.5, 0.4]}}
BAYES_METHOD = {"procedure": "bayes", "prior_sd": 1, "prior_sigma": 20}
TUNED_METHODS = [
    {"procedure": "lasso"},
    {"procedure": "lasso", "relax": True, "rule": "one-se", "keep": ["x2"]},
    {"procedure": "lasso", "criterion": "validation", "screen": 0.5},
    {"procedure": "ridge"},
    {"procedure": "rfe", "folds": 3},
    {"criterion": "cv"},
    {"procedure": "backward", "criterion": "validation"},
    {"procedure": "best-subset", "criterion": "cv"},
    {"procedure": "split", "criterion": "cv"},
    {"confirm": 0.2},
    {"adjust": "sidak"},
]


def standardize_columns(dataset):
    """Return the candidates as (rows, columns), with mean 0 and standard deviation 1."""
    x = dataset.x.T
    return (x - x.mean(axis=0)) / x.std(axis=0)


def compute_standardized_slopes(dataset, state):
    """Return the coefficient of every standardised column, which is 0 if it is not selected."""
    slopes = np.zeros(len(dataset.x))
    slopes[state.column_indices] = state.estimates
    return slopes * dataset.x.std(axis=1)


def compute_linear_predictor(state, x):
    return state.intercept + state.estimates @ x[state.column_indices]


def make_lasso_dataset(design, **settings):
    """Return a dataset of `design`. The design "duplicates" adds copies of two true columns."""
    if design != "duplicates":
        return make_dataset(**DESIGNS[design], **settings)
    dataset = make_dataset(**DESIGNS["independent"], **settings)
    columns = [*dataset.x, *(2 * dataset.x[dataset.true_term_indices[:2]] + 1)]
    return make_dataset_from_blocks(columns, dataset.y, dataset.family.is_binary)


def run_single_method(replicate_count, method, **settings):
    """Run a study of one cell and one method, and return its metric accumulator."""
    study = make_study(replicate_count, [method], **settings)
    outcomes = simulate_outcomes(study, 0, replicate_count, is_compiled=True)
    return MetricAccumulator(accumulate_outcomes(study, 0, outcomes), 0)


@pytest.mark.parametrize("design", [*DESIGNS, "duplicates"])
def test_linear_lasso_path_matches_scikit_learn(design):
    dataset = make_lasso_dataset(design, sigma_y=8)
    frames = run_trace(dataset, procedure="lasso").frames[1:-1]
    x = standardize_columns(dataset)
    y = dataset.y - dataset.y.mean()
    assert len(frames) > 5
    for frame in frames:
        expected = lasso_path(x, y, alphas=[frame.penalty], tol=1e-14, max_iter=10**6)[1][:, 0]
        actual = compute_standardized_slopes(dataset, frame.state)
        if design == "duplicates":
            # Coefficients of duplicate columns are not unique, but the fitted values are.
            actual = x @ actual
            expected = x @ expected
        np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("design", [*DESIGNS, "duplicates"])
def test_logistic_lasso_satisfies_kkt_conditions_and_matches_scikit_learn(design):
    dataset = make_lasso_dataset(design, response="logistic", **LOGISTIC_EFFECT)
    selected_frame = run_trace(dataset, procedure="lasso").frames[-2]
    penalty = selected_frame.penalty
    x = standardize_columns(dataset)
    y = dataset.y
    slopes = compute_standardized_slopes(dataset, selected_frame.state)
    log_odds = compute_linear_predictor(selected_frame.state, dataset.x)
    residuals = y - expit(log_odds)
    scores = x.T @ residuals / len(y)
    is_active = slopes != 0
    assert is_active.any()
    assert abs(residuals.mean()) < 1e-8
    assert abs(scores).max() <= penalty + 1e-8
    np.testing.assert_allclose(scores[is_active], penalty * np.sign(slopes[is_active]), atol=1e-8)
    reference = LogisticRegression(
        alpha=penalty * len(y), l1_ratio=1, solver="saga", tol=1e-10, max_iter=10**5
    ).fit(x, y)
    np.testing.assert_allclose(log_odds, reference.decision_function(x), atol=1e-4)
    if design != "duplicates":
        np.testing.assert_allclose(slopes, reference.coef_[0], atol=1e-4)


@pytest.mark.parametrize("design", ["independent", "tall", "correlated"])
def test_lasso_selects_the_penalty_with_minimum_cross_validated_error(design):
    dataset = make_dataset(**DESIGNS[design])
    x = standardize_columns(dataset)
    y = dataset.y
    penalties = abs(x.T @ y).max() / len(y) * np.logspace(0, -4, 100)
    errors = np.zeros(100)
    for training_rows, validation_rows in KFold(5).split(x):
        fold_x = (x - x[training_rows].mean(axis=0)) / x[training_rows].std(axis=0)
        fold_y = y - y[training_rows].mean()
        _, path, _ = lasso_path(
            fold_x[training_rows],
            fold_y[training_rows],
            alphas=penalties,
            tol=1e-12,
            max_iter=10**5,
        )
        residuals = fold_x[validation_rows] @ path - fold_y[validation_rows, None]
        errors += (residuals**2).mean(axis=0) / 5
    selected_frame = run_trace(dataset, procedure="lasso").frames[-2]
    assert selected_frame.penalty == pytest.approx(penalties[errors.argmin()])
    assert selected_frame.tuning_error == pytest.approx(np.sqrt(errors.min()))


def test_relaxed_lasso_is_a_weighted_sum_of_the_lasso_and_its_least_squares_refit():
    dataset = make_dataset(candidates=30, sigma_y=10)
    trace = run_trace(dataset, procedure="lasso", relax=True)
    x = standardize_columns(dataset)
    gamma = trace.tuning_choice.relaxation_gamma
    lasso_slopes = LassoCV(alphas=[trace.frames[-2].penalty], tol=1e-13).fit(x, dataset.y).coef_
    is_active = lasso_slopes != 0
    refit_slopes = np.zeros(30)
    refit_slopes[is_active] = LinearRegression().fit(x[:, is_active], dataset.y).coef_
    assert gamma < 1
    expected = gamma * lasso_slopes + (1 - gamma) * refit_slopes
    actual = compute_standardized_slopes(dataset, trace.final_state)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("procedure", ["lasso", "ridge"])
def test_forced_term_is_not_penalized(procedure):
    dataset = make_dataset(candidates=12)
    state = run_trace(dataset, procedure=procedure, keep=["x3"]).final_state
    residuals = dataset.y - compute_linear_predictor(state, dataset.x)
    abs_scores = abs(standardize_columns(dataset).T @ residuals)
    assert abs_scores[2] < 1e-6 < np.delete(abs_scores, 2).min()


@pytest.mark.parametrize("response", ["linear", "logistic"])
@pytest.mark.parametrize("design", DESIGNS)
def test_ridge_matches_scikit_learn_at_the_same_penalty(design, response):
    signal_settings = LOGISTIC_EFFECT if response == "logistic" else {"sigma_y": 5}
    dataset = make_dataset(**DESIGNS[design], response=response, **signal_settings)
    frame = run_trace(dataset, procedure="ridge").frames[3]
    alpha = frame.penalty * len(dataset.y)
    if response == "linear":
        reference = Ridge(alpha)
    else:
        reference = LogisticRegression(alpha=alpha, solver="newton-cholesky", tol=1e-12)
    reference.fit(standardize_columns(dataset), dataset.y)
    slopes = compute_standardized_slopes(dataset, frame.state)
    np.testing.assert_allclose(slopes, np.ravel(reference.coef_), atol=1e-6)


def test_ridge_holdout_rmse_never_far_exceeds_the_null_model():
    study = make_study(2000, [{"procedure": "ridge"}])
    outcomes = simulate_outcomes(study, 0, 2000, is_compiled=True)
    # The null model's RMSE is about 26.
    assert outcomes[..., OUTCOME_FIELDS.index("rmse_out")].max() < 45


@pytest.mark.parametrize("response", ["linear", "logistic"])
@pytest.mark.parametrize("shape", [{"candidates": 16}, {"candidates": 44, "observations": 40}])
def test_rfe_selects_the_same_terms_as_scikit_learn_rfecv(shape, response):
    is_linear = response == "linear"
    signal_settings = {"sigma_y": 8} if is_linear else LOGISTIC_EFFECT
    estimator = Ridge(1) if is_linear else LogisticRegression(solver="newton-cholesky", tol=1e-10)
    scoring = "neg_mean_squared_error" if is_linear else "neg_log_loss"
    for replicate in range(3 if is_linear else 1):
        dataset = make_dataset(replicate, **shape, response=response, **signal_settings)
        reference = RFECV(estimator, step=1, cv=5, scoring=scoring)
        reference.fit(standardize_columns(dataset), dataset.y)
        trace = run_trace(dataset, procedure="rfe")
        selected_terms = trace.frames[trace.tuning_choice.frame_index].state.term_indices
        assert sorted(selected_terms) == np.flatnonzero(reference.support_).tolist()


def test_rfe_can_select_the_true_model_or_the_empty_model():
    method = {"procedure": "rfe"}
    strong_signal = run_single_method(100, method, candidates=80, observations=200, sigma_y=1)
    pure_noise = run_single_method(100, method, candidates=20, true_variables=0)
    assert strong_signal.estimate_metric("exact_model").value > 0.8
    assert pure_noise.estimate_metric("empty").value > 0.4


@pytest.mark.parametrize("response", ["linear", "logistic"])
@pytest.mark.parametrize("design", ["independent", "tall"])
def test_cross_validation_repeats_forward_selection_in_every_fold(design, response):
    dataset = make_dataset(1, **DESIGNS[design], response=response)
    x = dataset.x.T
    y = dataset.y
    is_linear = response == "linear"
    splitter = KFold(5) if is_linear else StratifiedKFold(5)
    family = None if is_linear else sm.families.Binomial()
    losses = np.zeros((5, 4))
    for fold, (training_rows, validation_rows) in enumerate(splitter.split(x, y)):
        fold_dataset = make_dataset_from_blocks(x[training_rows].T, y[training_rows], not is_linear)
        entry_order = run_trace(fold_dataset, criterion="size", size=3).final_state.term_indices
        for size in range(4):
            design_matrix = sm.add_constant(x[:, list(entry_order[:size])], has_constant="add")
            fit = sm.GLM(y[training_rows], design_matrix[training_rows], family).fit()
            predicted = fit.predict(design_matrix[validation_rows])
            if is_linear:
                losses[fold, size] = ((predicted - y[validation_rows]) ** 2).mean()
            else:
                losses[fold, size] = log_loss(y[validation_rows], predicted)
    curve = [frame.tuning_error for frame in run_trace(dataset, criterion="cv").frames[:4]]
    np.testing.assert_allclose(curve, losses.mean(axis=0) ** (0.5 if is_linear else 1), rtol=1e-6)


def test_validation_criterion_applies_the_minimum_and_one_standard_error_rules():
    size_differences = set()
    for replicate in range(4):
        dataset = generate_dataset(1, DataSettings(candidates=10, validation=60), replicate)
        validation = dataset.replicate_data.validation
        full_path = run_trace(dataset, criterion="size", size=10)
        states = [frame.state for frame in full_path.frames[:11]]
        predictions = np.array([compute_linear_predictor(state, validation.x) for state in states])
        losses = (predictions - validation.response.y) ** 2
        mean_losses = losses.mean(axis=1)
        min_index = mean_losses.argmin()
        threshold = mean_losses[min_index] + stats.sem(losses[min_index])
        one_se_index = (mean_losses <= threshold).argmax()
        min_trace = run_trace(dataset, criterion="validation")
        assert min_trace.final_state.term_indices == states[min_index].term_indices
        one_se_trace = run_trace(dataset, criterion="validation", rule="one-se")
        assert one_se_trace.final_state.term_indices == states[one_se_index].term_indices
        size_differences.add(min_index - one_se_index)
    assert max(size_differences) > 0


def test_confirm_enters_the_best_term_significant_on_validation_rows_with_the_same_sign():
    settings = DataSettings(candidates=3000, true_variables=0, validation=100)
    dataset = generate_dataset(1, settings, 0)
    validation = dataset.replicate_data.validation
    first_move = run_trace(dataset, confirm=0.05).move_frames[0]
    training_tests = stats.pearsonr(dataset.x, dataset.y[None], axis=1)
    validation_tests = stats.pearsonr(validation.x, validation.response.y[None], axis=1)
    has_same_sign = training_tests.statistic * validation_tests.statistic > 0
    is_confirmed = (validation_tests.pvalue < 0.05) & has_same_sign
    expected_term = np.where(is_confirmed, training_tests.pvalue, 1).argmin()
    assert first_move.term_index == expected_term
    assert expected_term != training_tests.pvalue.argmin()


@pytest.mark.parametrize("design", ["independent", "wide", "correlated"])
def test_sidak_adjustment_controls_the_familywise_error_rate(design):
    accumulator = run_single_method(
        20_000, {"adjust": "sidak"}, **DESIGNS[design], true_variables=0
    )
    empty_rate = accumulator.estimate_metric("empty")
    familywise_error_rate = 1 - empty_rate.value
    assert familywise_error_rate < 0.05 + 3 * empty_rate.mcse
    assert design == "correlated" or familywise_error_rate > 0.05 - 3 * empty_rate.mcse


@pytest.mark.parametrize("column_count", [4, 30])
def test_posterior_intervals_have_95_percent_coverage_under_the_prior(column_count):
    rng = np.random.default_rng(0)
    prior = {"prior_mean": 0.5, "prior_sd": 0.8, "prior": {"t0.0": {"mean": -2, "sd": 0.1}}}
    coverage_rates = []
    for _ in range(250):
        x = rng.normal(size=(column_count, 15))
        true_coefficients = rng.normal(0.5, 0.8, column_count)
        true_coefficients[0] = rng.normal(-2, 0.1)
        dataset = make_dataset_from_blocks(x, 3 + true_coefficients @ x + rng.normal(0, 2, 15))
        state = run_trace(dataset, procedure="bayes", prior_sigma=2, **prior).final_state
        true_values = true_coefficients[state.column_indices]
        is_covered = (state.intervals.lower < true_values) & (true_values < state.intervals.upper)
        coverage_rates.append(is_covered.mean())
    assert abs(np.mean(coverage_rates) - 0.95) < 3 * stats.sem(coverage_rates)


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_batch_holdout_error_matches_the_trace_for_tuned_methods(response):
    methods = [*TUNED_METHODS, BAYES_METHOD] if response == "linear" else TUNED_METHODS
    study = make_study(2, methods, candidates=8, response=response)
    outcomes = simulate_outcomes(study, 0, 2, is_compiled=True)
    metric = f"{study.cells[0].family.error_metric}_out"
    for replicate in range(2):
        for method_index, method in enumerate(methods):
            dataset = generate_dataset(1, study.cells[0], replicate, needs_validation_rows=True)
            expected = run_trace(dataset, **method).final_state.fit_measures[metric]
            actual = outcomes[replicate, method_index, OUTCOME_FIELDS.index(metric)]
            assert actual == pytest.approx(expected, rel=1e-6), method


def test_probable_metrics_count_terms_with_posterior_sign_probability_above_90_percent():
    accumulator = run_single_method(6, BAYES_METHOD, candidates=20)
    expected_counts = []
    for replicate in range(6):
        dataset = make_dataset(replicate, candidates=20)
        state = run_trace(dataset, **BAYES_METHOD).final_state
        is_probable = abs(state.estimates / state.standard_errors) > stats.t.ppf(0.9, 99)
        is_nuisance = dataset.true_coefficients[state.column_indices] == 0
        expected_counts.append([is_probable.sum(), (is_probable & is_nuisance).sum()])
    actual = [accumulator.estimate_metric(name).value for name in ("probable", "probable_nuisance")]
    np.testing.assert_allclose(actual, np.mean(expected_counts, axis=0))
