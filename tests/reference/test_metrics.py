"""Every metric in docs/definitions.md matches a recomputation from the replicates' data."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from refits import ReferenceData, TracedReplicate, assert_matches_template
from scipy import special, stats

import stepaway

requires_compiled = pytest.mark.usefixtures("compiled")

REPLICATE_COUNT = 40
# The entry threshold exceeds the removal threshold, so that some searches cycle.
BIDIRECTIONAL_METHOD = {
    "name": "both",
    "procedure": "bidirectional",
    "screen": 0.4,
    "enter": 0.12,
    "remove": 0.08,
}
FORWARD_METHOD = {"name": "forward", "procedure": "forward", "enter": 0.05}
SCREENED_METHOD = {"name": "backward", "procedure": "backward", "screen": 0.3}
SPLIT_METHOD = {"name": "split", "procedure": "split", "enter": 0.1}
LINEAR_DATA = {
    "observations": 30,
    "holdout": 20,
    "candidates": 8,
    "true_variables": 2,
    "sigma_y": 17,
    "process": "correlated",
    "correlation": 0.4,
}
LOGISTIC_DATA = {"response": "logistic", "holdout": 60, "candidates": 6, "true_variables": 2}
STUDIES = {
    "linear": (LINEAR_DATA, [FORWARD_METHOD, BIDIRECTIONAL_METHOD, SPLIT_METHOD]),
    # A replicate fails if more candidates pass the screen than its rows can fit.
    "underdetermined": (
        LINEAR_DATA | {"observations": 9, "candidates": 16},
        [FORWARD_METHOD, SCREENED_METHOD],
    ),
    "logistic": (
        LOGISTIC_DATA | {"observations": 45, "base_rate": 0.4},
        [FORWARD_METHOD, BIDIRECTIONAL_METHOD],
    ),
    "separating": (
        LOGISTIC_DATA | {"observations": 20, "effect": {"min": 0.3, "max": 0.6}},
        [FORWARD_METHOD, {"name": "backward", "procedure": "backward"}],
    ),
}
# Each of these metrics is a ratio of totals: (numerator, denominator).
RATIO_METRICS = {
    "nuisance_share": ("nuisance_selected", "selected"),
    "rmse_ratio": ("rmse_out", "rmse_in"),
    "mae_ratio": ("mae_out", "mae_in"),
    "coverage": ("_covered", "selected"),
    "coefficient_bias": ("_excess", "selected"),
    "selection_bias": ("_signed_error", "selected"),
    "coverage_true": ("_covered_true", "true_selected"),
    "coverage_nuisance": ("_covered_nuisance", "nuisance_selected"),
    "coverage_submodel": ("_covered_submodel", "selected"),
}
OPTIONAL_METRICS = {"fdr"}
# These metrics are undefined for the methods here. test_tuning.py checks their values.
BAYESIAN_METRICS = {"probable": np.nan, "probable_nuisance": np.nan}


def compute_outcome(replicate, method):
    """Return the value of each metric that is defined for `replicate`."""
    dataset = replicate.rows
    selected = replicate.selected
    candidates = (
        dataset.screen_candidates(method["screen"]) if "screen" in method else dataset.names
    )
    has_failed = method["procedure"] == "backward" and (
        dataset.is_separated(candidates)
        if dataset.logistic
        else len(candidates) > len(dataset.y) - 2
    )
    has_cycled = (
        method is BIDIRECTIONAL_METHOD
        and bool(candidates)
        and replicate.has_cycle(0.12, 0.08, candidates)
    )
    metrics = {"failed": has_failed, "cycled": has_cycled}
    if dataset.logistic:
        refused_name = replicate.json_report["refused"]
        metrics["separation"] = has_failed or bool(
            refused_name and dataset.is_separated([*selected, refused_name])
        )
        # Without separation the likelihood has a maximum, so the fit must converge.
        metrics["no_convergence"] = False
    if has_failed:
        return metrics
    metrics |= BAYESIAN_METRICS
    if dataset.logistic:
        metrics["partial_separation"] = False  # Continuous candidates have no tied rows.
    metrics["steps"] = len(replicate.selection.steps)
    metrics["screened"] = len(candidates) if "screen" in method else np.nan
    selection_dataset = dataset
    if method is SPLIT_METHOD:
        selection_dataset = ReferenceData(
            {name: values[: len(dataset.y) // 2] for name, values in dataset.train.items()}
        )
        dataset = dataset.take_second_half()
    selection_signs = np.sign(selection_dataset.fit(selected).params[1:])
    return (
        metrics
        | compute_estimation_metrics(dataset, selected, selection_signs)
        | compute_selection_metrics(dataset, selected)
        | compute_inference_metrics(dataset, selected)
        | compute_accuracy_metrics(dataset, selected)
    )


def compute_selection_metrics(dataset, selected):
    selected_names = set(selected)
    true_names = set(dataset.truth)
    return {
        "selected": len(selected_names),
        "true_selected": len(selected_names & true_names),
        "nuisance_selected": len(selected_names - true_names),
        "true_missed": len(true_names - selected_names),
        "all_true": selected_names >= true_names,
        "exact_model": selected_names == true_names,
        "empty": not selected_names,
        "fdr": len(selected_names - true_names) / max(1, len(selected_names)),
    }


def compute_estimation_metrics(dataset, selected, selection_signs):
    """Return the metrics of the estimates, whose signs during selection were `selection_signs`."""
    indices = [dataset.names.index(name) for name in selected]
    candidate_count = len(dataset.names)
    correlation = 0.0 if dataset.logistic else 0.4
    covariance = 25 * correlation ** abs(np.c_[:candidate_count] - np.r_[:candidate_count])
    beta = np.array([dataset.truth.get(name, 0) for name in dataset.names])
    fit = dataset.fit(selected)
    errors = -beta
    errors[indices] += fit.params[1:]
    metrics = {
        "model_error": errors @ covariance @ errors,
        "_signed_error": selection_signs @ errors[indices],
    }
    metrics["relative_risk"] = metrics["model_error"] / (beta @ covariance @ beta)
    metrics["calibration_slope"] = np.nan
    y, predictions = dataset.compute_scores(selected, use_holdout=True)
    holdout = ReferenceData({"y": y, "predictions": predictions})
    if selected and not (dataset.logistic and holdout.is_separated(["predictions"])):
        metrics["calibration_slope"] = holdout.fit(["predictions"]).params[1]
    if not dataset.logistic:
        submodel_beta = np.linalg.solve(
            covariance[np.ix_(indices, indices)], covariance[indices] @ beta
        )
        lower, upper = fit.conf_int(0.05)[1:].T
        metrics["_covered_submodel"] = ((lower <= submodel_beta) & (submodel_beta <= upper)).sum()
    return metrics


def compute_inference_metrics(dataset, selected):
    fit = dataset.fit(selected)
    beta = np.array([dataset.truth.get(name, 0) for name in selected])
    lower, upper = fit.conf_int(0.05)[1:].T
    covered_mask = (lower <= beta) & (beta <= upper)
    overall_p_value = 1
    if selected and dataset.logistic:
        overall_p_value = stats.chi2.sf(2 * (fit.llf - dataset.fit([]).llf), len(selected))
    elif selected:
        overall_p_value = fit.f_pvalue
    return {
        "significant": (fit.pvalues[1:] < 0.05).sum(),
        "any_significant": (fit.pvalues[1:] < 0.05).any(),
        "overall_significant": overall_p_value < 0.05,
        "_covered": covered_mask.sum(),
        "_covered_true": covered_mask[beta != 0].sum(),
        "_covered_nuisance": covered_mask[beta == 0].sum(),
        "_excess": (abs(fit.params[1:]) - abs(beta)).sum(),
    }


def compute_accuracy_metrics(dataset, selected):
    if dataset.logistic:
        return compute_logistic_accuracy(dataset, selected)
    return compute_linear_accuracy(dataset, selected)


def compute_linear_accuracy(dataset, selected):
    fit = dataset.fit(selected)
    metrics = {"r_squared": fit.rsquared, "adjusted_r_squared": fit.rsquared_adj}
    for suffix, use_holdout in (("in", False), ("out", True)):
        y, predictions = dataset.compute_scores(selected, use_holdout)
        metrics[f"rmse_{suffix}"] = dataset.compute_error(selected, use_holdout)
        metrics[f"mae_{suffix}"] = abs(y - predictions).mean()
        metrics[f"correlation_{suffix}"] = np.corrcoef(y, predictions)[0, 1] if selected else np.nan
    metrics["holdout_better"] = metrics["rmse_out"] < metrics["rmse_in"]
    metrics["holdout_within_10"] = metrics["rmse_out"] < 1.1 * metrics["rmse_in"]
    for name in ("rmse_in", "rmse_out", "holdout_better", "holdout_within_10"):
        metrics[f"{name}_nonempty"] = metrics[name] if selected else np.nan
    return metrics


def compute_logistic_accuracy(dataset, selected):
    metrics = {}
    for suffix, use_holdout in (("in", False), ("out", True)):
        y, log_odds = dataset.compute_scores(selected, use_holdout)
        pair_differences = log_odds[y == 1, None] - log_odds[y == 0]
        metrics[f"auc_{suffix}"] = np.mean((pair_differences > 0) + 0.5 * (pair_differences == 0))
        metrics[f"log_loss_{suffix}"] = dataset.compute_error(selected, use_holdout)
        metrics[f"brier_{suffix}"] = np.mean((y - special.expit(log_odds)) ** 2)
    return metrics


def estimate_mean(values):
    """Return the mean of `values`, its standard error and the count."""
    return values.mean(), values.sem(), values.count()


def estimate_ratio(numerators, denominators):
    """Return the ratio of totals, its standard error by the delta method and the count."""
    ratio = numerators.sum() / denominators.sum()
    standard_error = (numerators - ratio * denominators).sem() / denominators.mean()
    return ratio, standard_error, numerators.count()


def estimate_metrics(outcomes):
    """Return (estimate, standard error, count) by metric. `outcomes` has a row per replicate."""
    estimates = {
        name: estimate_mean(outcomes[name]) for name in outcomes if not name.startswith("_")
    }
    for name, (numerator, denominator) in RATIO_METRICS.items():
        if numerator in outcomes:
            estimates[name] = estimate_ratio(outcomes[numerator], outcomes[denominator])
    return estimates


def build_scenario(study_name):
    data, methods = STUDIES[study_name]
    return stepaway.make_scenario(
        replicates=REPLICATE_COUNT, data=data, method=methods, baseline="forward"
    )


@pytest.fixture(scope="module")
def run_study():
    """Return a function from a study's name to its results and its refitted outcomes by method."""
    cache = {}

    def run_cached_study(study_name):
        if study_name not in cache:
            scenario = build_scenario(study_name)
            _, methods = STUDIES[study_name]
            outcomes_by_method = {
                method["name"]: pd.DataFrame(
                    compute_outcome(TracedReplicate(scenario, index, method=method["name"]), method)
                    for index in range(REPLICATE_COUNT)
                ).astype(float)
                for method in methods
            }
            cache[study_name] = stepaway.run(scenario, workers=1).to_frame(), outcomes_by_method
        return cache[study_name]

    return run_cached_study


def make_approx(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-9, nan_ok=True)


@requires_compiled
@pytest.mark.parametrize("study_name", STUDIES)
def test_reported_metric_names_equal_the_reference_metric_names(run_study, study_name):
    frame, outcomes_by_method = run_study(study_name)
    for method, outcomes in outcomes_by_method.items():
        reported = set(frame.metric[frame.method == method])
        assert reported - OPTIONAL_METRICS == set(estimate_metrics(outcomes)) - OPTIONAL_METRICS


@requires_compiled
@pytest.mark.parametrize("study_name", STUDIES)
def test_estimates_standard_errors_and_counts_match_refits(run_study, study_name):
    frame, outcomes_by_method = run_study(study_name)
    expected = {
        method: estimate_metrics(outcomes) for method, outcomes in outcomes_by_method.items()
    }
    for row in frame.itertuples():
        actual = (row.estimate, row.mcse, row.replicates)
        assert actual == make_approx(expected[row.method][row.metric]), (row.method, row.metric)


@requires_compiled
@pytest.mark.parametrize("study_name", STUDIES)
def test_paired_differences_and_their_standard_errors_match_refits(run_study, study_name):
    frame, outcomes_by_method = run_study(study_name)
    baseline_outcomes = outcomes_by_method["forward"]
    for row in frame[frame.method != "forward"].itertuples():
        outcomes = outcomes_by_method[row.method]
        if row.metric in RATIO_METRICS:
            columns = list(RATIO_METRICS[row.metric])
            paired = pd.concat([outcomes[columns], baseline_outcomes[columns]], axis=1).dropna()
            ratio, influences = linearize_ratio(*paired.T.to_numpy()[:2])
            baseline_ratio, baseline_influences = linearize_ratio(*paired.T.to_numpy()[2:])
            expected = (ratio - baseline_ratio, stats.sem(influences - baseline_influences))
        else:
            expected = estimate_mean(outcomes[row.metric] - baseline_outcomes[row.metric])[:2]
        actual = (row.difference, row.difference_mcse)
        assert actual == make_approx(expected), (row.method, row.metric)


def linearize_ratio(numerators, denominators):
    """Return the ratio of totals, and each replicate's influence on it by the delta method."""
    ratio = numerators.sum() / denominators.sum()
    return ratio, (numerators - ratio * denominators) / denominators.mean()


@requires_compiled
@pytest.mark.parametrize(
    "study_names", [("linear", "underdetermined"), ("logistic", "separating")], ids=str
)
def test_studies_distinguish_each_metric_from_the_others_and_from_a_constant(
    run_study, study_names
):
    values = pd.DataFrame(
        {metric: estimate[0] for metric, estimate in estimate_metrics(outcomes).items()}
        for study_name in study_names
        for outcomes in run_study(study_name)[1].values()
    ).drop(columns=["no_convergence", "partial_separation", *BAYESIAN_METRICS], errors="ignore")
    for metric in values:
        assert not set(values[metric].dropna().round(9)) <= {0, 1}, metric
    if "auc_in" in values:
        # coefficient_bias differs from selection_bias only if an estimate has the wrong sign,
        # which happens in the linear study's split method but not in the logistic studies.
        del values["coefficient_bias"]
    for first, second in combinations(values, 2):
        assert (values[first] - values[second]).abs().max() > 1e-3, (first, second)


@requires_compiled
def test_rendered_difference_table_matches_the_paired_differences(run_study):
    text = stepaway.run(build_scenario("linear"), workers=1).render("markdown")
    table = text.partition("Paired differences from forward")[2]
    _, outcomes_by_method = run_study("linear")
    for method in ("both", "split"):
        differences = outcomes_by_method[method] - outcomes_by_method["forward"]
        columns = ("rmse_out", "true_selected", "nuisance_selected")
        expected = [value for column in columns for value in estimate_mean(differences[column])[:2]]
        assert_matches_template(table, f"| {method} |" + " {n} ± {n} |" * 3, *expected)


@pytest.mark.parametrize("study_name", ["linear", "logistic"])
def test_trace_fit_measures_and_information_criteria_match_refits(study_name):
    """Traces need a separate test, since they use interpreted kernels and batches compiled ones."""
    scenario = stepaway.make_scenario(data=STUDIES[study_name][0], method=[FORWARD_METHOD])
    model_sizes = set()
    for index in range(12):
        replicate = TracedReplicate(scenario, index)
        dataset = replicate.rows
        expected = compute_accuracy_metrics(dataset, replicate.selected)
        fit = dataset.fit(replicate.selected)
        # statsmodels does not count the error variance of a linear model as a parameter.
        extra_parameter_count = 0 if dataset.logistic else 1
        expected["aic"] = fit.aic + 2 * extra_parameter_count
        expected["bic"] = fit.bic + np.log(fit.nobs) * extra_parameter_count
        for metric, value in expected.items():
            if not metric.startswith("holdout") and not metric.endswith("nonempty"):
                actual = replicate.json_report["fit"].get(metric, np.nan)
                assert actual == make_approx(value), metric
        model_sizes.add(len(replicate.selected))
    # The empty model tests ties in the AUC, since all its predictions are equal.
    assert model_sizes >= {0, 1, 2}
