"""Per-variable results match refits of the replicates, and an independent NumPy simulation."""

import numpy as np
import pandas as pd
import pytest
from refits import TracedReplicate
from scipy import stats

import stepaway

pytestmark = pytest.mark.usefixtures("compiled")

CORRELATION_MATRIX = np.array([[1, 0.5, 0.3], [0.5, 1, -0.2], [0.3, -0.2, 1]])
TRUE_COEFFICIENTS = {"dose": 0.5, "age": -0.4, "sex": 0.0, "diet": 0.6}
NAMED_VARIABLES_DATA = {
    "observations": 40,
    "candidates": 6,
    "sigma_x": 1,
    "matrix": CORRELATION_MATRIX,
    "effect": {"by_name": TRUE_COEFFICIENTS},
    "r_squared": 0.3,
}
RANDOM_INDICES_DATA = {"observations": 40, "candidates": 6, "true_variables": 2, "sigma_y": 25}
# These are the two-sided 5% critical values of t, indexed by degrees of freedom.
T_CRITICAL_VALUES = stats.t.isf(0.025, np.arange(200))


def refit_replicates(scenario, replicate_count):
    """Return a DataFrame of refitted estimates, with one row per replicate and candidate."""
    records = []
    for index in range(replicate_count):
        replicate = TracedReplicate(scenario, index)
        fit = replicate.rows.fit(replicate.selected)
        for name in replicate.rows.names:
            true_coefficient = replicate.rows.truth.get(name, 0)
            record = {
                "replicate": index,
                "variable": name,
                "estimate": 0.0,
                "selected": 0,
                "true_coefficient": true_coefficient,
            }
            if name in replicate.selected:
                parameter_index = 1 + replicate.selected.index(name)
                lower, upper = fit.conf_int()[parameter_index]
                record |= {
                    "selected": 1,
                    "estimate": fit.params[parameter_index],
                    "standard_error": fit.bse[parameter_index],
                    "covered": float(lower <= true_coefficient <= upper),
                    "significant": float(fit.pvalues[parameter_index] < 0.05),
                }
            records.append(record)
    return pd.DataFrame(records)


def estimate_proportion(indicators):
    """Return the mean of `indicators`, its binomial standard error and the count."""
    proportion = indicators.mean()
    return proportion, np.sqrt(proportion * (1 - proportion) / len(indicators)), len(indicators)


def compute_performance_measures(refits):
    """Return (estimate, standard error, count) by metric.

    The formulas are those of Morris, White and Crowther (2019), table 6, as in rsimsum.
    """
    errors = refits.estimate - refits.true_coefficient
    selected_refits = refits[refits.selected == 1]
    selected_errors = errors[selected_refits.index]
    total_count = len(refits)
    selected_count = len(selected_refits)
    variances = selected_refits.standard_error**2
    rmse = np.sqrt((errors**2).mean())
    model_se = np.sqrt(variances.mean())
    model_se_mcse = np.sqrt(variances.var() / (4 * selected_count * model_se**2))
    squared_deviations = (errors - errors.mean()) ** 2
    empirical_se_mcse = squared_deviations.std(ddof=0) / (2 * errors.std() * total_count**0.5)
    return {
        "inclusion": estimate_proportion(refits.selected),
        "bias": (errors.mean(), errors.sem(), total_count),
        "bias_if_selected": (selected_errors.mean(), selected_errors.sem(), selected_count),
        "empirical_se": (errors.std(), empirical_se_mcse, total_count),
        "model_se": (model_se, model_se_mcse, selected_count),
        "rmse": (rmse, (errors**2).sem() / (2 * rmse), total_count),
        "coverage": estimate_proportion(selected_refits.covered),
        "rejection": estimate_proportion(selected_refits.significant),
    }


@pytest.mark.parametrize("response", ["linear", "logistic"])
def test_variable_metrics_match_rsimsum_formulas_applied_to_refits(response):
    data = NAMED_VARIABLES_DATA | {"response": response, "observations": 60}
    scenario = stepaway.make_scenario(
        replicates=50, data=data, method={"enter": 0.3, "keep": "dose"}
    )
    frame = stepaway.run(scenario, estimates="e.csv").to_frame(by="variable")
    refits = refit_replicates(scenario, 50)
    assert list(frame.variable.unique()) == [*TRUE_COEFFICIENTS, "x5", "x6"]
    for row in frame.itertuples():
        expected = compute_performance_measures(refits[refits.variable == row.variable])[row.metric]
        assert (row.estimate, row.mcse, row.replicates) == pytest.approx(expected, rel=1e-6), row
        assert row.true_coefficient == TRUE_COEFFICIENTS.get(row.variable, 0)
    written_rows = pd.read_csv("e.csv")
    is_written = (refits.selected == 1) | (refits.true_coefficient != 0)
    expected_rows = refits[is_written].reset_index(drop=True)
    pd.testing.assert_frame_equal(
        written_rows[list(expected_rows)], expected_rows, check_dtype=False, rtol=1e-6
    )


def test_variables_at_random_indices_are_pooled_and_aligned_by_true_sign():
    scenario = stepaway.make_scenario(
        replicates=60, data=RANDOM_INDICES_DATA, method={"enter": 0.3}
    )
    frame = stepaway.run(scenario).to_frame(by="variable")
    refits = refit_replicates(scenario, 60)
    signs = np.where(refits.true_coefficient < 0, -1, 1)
    refits = refits.assign(
        estimate=refits.estimate * signs, true_coefficient=refits.true_coefficient * signs
    )
    assert set(frame.variable) == {"true", "nuisance"}
    for row in frame.itertuples():
        group = refits[(refits.true_coefficient != 0) == (row.variable == "true")]
        expected = compute_performance_measures(group)[row.metric][0]
        assert row.estimate == pytest.approx(expected), row
        assert row.true_coefficient == pytest.approx(group.true_coefficient.mean())
        jackknife_estimates = [
            compute_performance_measures(group[group.replicate != index])[row.metric][0]
            for index in range(60)
        ]
        assert row.mcse == pytest.approx(np.std(jackknife_estimates) * np.sqrt(59), rel=0.15), row


def fit_least_squares(x, y, column_indices):
    """Return the slopes, their standard errors and the residual degrees of freedom."""
    design = np.c_[np.ones(len(y)), x[:, column_indices]]
    inverse = np.linalg.inv(design.T @ design)
    coefficients = inverse @ design.T @ y
    residual_df = len(y) - design.shape[1]
    rss = ((y - design @ coefficients) ** 2).sum()
    return coefficients[1:], np.sqrt(inverse.diagonal() * rss / residual_df)[1:], residual_df


def run_forward_selection(x, y, forced_indices):
    """Return the column indices that forward selection gives at p < 0.05, by refitting."""
    model = list(forced_indices)
    while candidates := [index for index in range(x.shape[1]) if index not in model]:
        tests = []
        for index in candidates:
            slopes, standard_errors, residual_df = fit_least_squares(x, y, [*model, index])
            tests.append((abs(slopes[-1] / standard_errors[-1]), residual_df, index))
        t_statistic, residual_df, best_index = max(tests)
        if t_statistic < T_CRITICAL_VALUES[residual_df]:
            break
        model.append(best_index)
    return model


def simulate_study(sample_x, beta, covariance, noise_sd, forced_indices):
    """Simulate 2,500 replicates in NumPy, with random numbers independent of stepaway's.

    Each row of the result has the model error, then all variables' inclusions, errors and coverage.
    """
    rng = np.random.default_rng(7)
    records = []
    for _ in range(2500):
        x = sample_x(rng)
        y = x @ beta + noise_sd * rng.standard_normal(len(x))
        model = run_forward_selection(x, y, forced_indices)
        slopes, standard_errors, residual_df = fit_least_squares(x, y, model)
        errors = -beta.copy()
        errors[model] += slopes
        covered = np.full(len(beta), np.nan)
        covered[model] = abs(errors[model]) < T_CRITICAL_VALUES[residual_df] * standard_errors
        records.append([errors @ covariance @ errors, *np.isfinite(covered), *errors, *covered])
    return pd.DataFrame(records, dtype=float)


def assert_matches_simulation(run, simulation):
    """Assert that `run` is within four combined standard errors of the means of `simulation`."""
    model_metrics = run.to_frame().set_index("metric")
    variable_metrics = run.to_frame(by="variable").set_index("metric")
    actual = pd.concat(
        [
            model_metrics.loc[["model_error"]],
            variable_metrics.loc[["inclusion", "bias", "coverage"]],
        ]
    )
    differences = abs(actual.estimate.to_numpy() - simulation.mean().to_numpy())
    simulation_mcse = np.maximum(simulation.sem().to_numpy(), 1 / simulation.count())
    assert (differences <= 4 * np.hypot(actual.mcse.to_numpy(), simulation_mcse)).all()


def test_correlation_matrix_design_matches_an_independent_simulation():
    covariance = np.eye(6)
    covariance[:3, :3] = CORRELATION_MATRIX
    beta = np.r_[list(TRUE_COEFFICIENTS.values()), 0, 0]
    simulation = simulate_study(
        lambda rng: rng.multivariate_normal(np.zeros(6), covariance, 40),
        beta,
        covariance,
        noise_sd=np.sqrt(beta @ covariance @ beta * 0.7 / 0.3),
        forced_indices=[0],
    )
    scenario = stepaway.make_scenario(data=NAMED_VARIABLES_DATA, method={"keep": "dose"})
    assert_matches_simulation(stepaway.run(scenario), simulation)


def test_table_design_matches_an_independent_simulation():
    table_rng = np.random.default_rng(0)
    values = table_rng.lognormal(size=(80, 4)) @ np.triu(np.ones((4, 4))) * [1, 10, 100, 0.1]
    pd.DataFrame(values, columns=list("abcd")).to_csv("t.csv", index=False)
    beta = np.array([0.3, 0, 0.001, 0])
    covariance = np.cov(values.T, ddof=0)
    simulation = simulate_study(
        lambda rng: values[rng.choice(80, 50, replace=False)],
        beta,
        covariance,
        noise_sd=np.sqrt(beta @ covariance @ beta / 0.4),
        forced_indices=[],
    )
    data = {
        "table": "t.csv",
        "observations": 50,
        "snr": 0.4,
        "effect": {"by_name": {"c": 0.001, "a": 0.3}},
    }
    assert_matches_simulation(stepaway.run(stepaway.make_scenario(data=data)), simulation)


def test_split_has_no_selection_bias_and_covers_the_submodel_coefficients():
    methods = [{"procedure": name} for name in ("forward", "split", "full")]
    data = {"candidates": 30, "process": ["independent", "correlated"], "correlation": 0.7}
    frame = stepaway.run(stepaway.make_scenario(data=data, method=methods)).to_frame()
    results = frame.set_index(["process", "method", "metric"]).sort_index()

    def compute_abs_z_score(key, null_value):
        return abs(results.estimate[key] - null_value) / results.mcse[key]

    assert compute_abs_z_score(("independent", "forward", "selection_bias"), 0) > 50
    assert compute_abs_z_score(("independent", "split", "selection_bias"), 0) < 4
    assert compute_abs_z_score(("independent", "full", "selection_bias"), 0) < 4
    assert compute_abs_z_score(("correlated", "split", "coverage_submodel"), 0.95) < 4
    assert compute_abs_z_score(("correlated", "split", "coverage"), 0.95) > 10


def test_median_matches_the_rows_and_its_standard_error_matches_the_bootstrap():
    table = {"medians": ["model_error"]}
    scenario = stepaway.make_scenario(replicates=4000, data=NAMED_VARIABLES_DATA, table=table)
    run = stepaway.run(scenario, rows="rows.csv")
    values = pd.read_csv("rows.csv").model_error
    median = run.results.estimate_median(0, 0, "model_error")
    bootstrap_medians = np.median(np.random.default_rng(0).choice(values, (400, 4000)), axis=1)
    assert median.value == pytest.approx(values.median(), rel=1e-6)
    assert median.mcse == pytest.approx(bootstrap_medians.std(), rel=0.25)
    assert f"{values.median():.3f} ±" in run.render().partition("median model error")[2]


def test_mcse_of_empirical_se_matches_its_sd_over_seeds_for_rarely_selected_variables():
    data = {"observations": 40, "candidates": 4, "effect": {"by_position": [1]}}
    frames = []
    for seed in range(40):
        scenario = stepaway.make_scenario(
            seed=seed, replicates=2000, data=data, method={"enter": 0.01}
        )
        frame = stepaway.run(scenario, workers=1).to_frame(by="variable")
        frames.append(frame.query("metric == 'empirical_se' and variable != 'x1'"))
    results = pd.concat(frames)
    assert results.mcse.mean() == pytest.approx(results.estimate.std(), rel=0.25)
