"""Metrics of inference: the tests, intervals and posterior probabilities of the final model."""

from stepaway.engine.metric import Metric, make_mean_metric, make_proportion_metric

COMPONENTS = [
    make_mean_metric("screened", "screened", "candidates that passed the screen"),
    make_mean_metric("significant", "significant", "variables with p < 0.05 in the final model"),
    make_proportion_metric(
        "any_significant",
        "any significant",
        "share with at least one variable at p < 0.05",
        lambda outcomes: outcomes.significant > 0,
        "significant",
    ),
    make_proportion_metric(
        "overall_significant",
        "model significant",
        "share whose final model passes its overall F or G test at 0.05",
        lambda outcomes: outcomes.overall_significant,
        "overall_significant",
    ),
    make_mean_metric(
        "probable",
        "P(sign) > 0.9",
        "bayes: variables for which the posterior probability of the sign is over 0.9",
    ),
    make_mean_metric(
        "probable_nuisance",
        "nuisance, P(sign) > 0.9",
        "bayes: nuisance variables for which the posterior probability of the sign is over 0.9",
    ),
    Metric(
        "coverage",
        "95% coverage",
        "share of selected coefficients whose naive 95% interval covers the true value",
        lambda outcomes: outcomes.covered,
        denominator=lambda outcomes: outcomes.coefficients,
        is_proportion=True,
    ),
    Metric(
        "coverage_true",
        "coverage, true",
        "coverage, of the true variables that were selected",
        lambda outcomes: outcomes.covered_true,
        denominator=lambda outcomes: outcomes.true_coefficients,
        is_proportion=True,
    ),
    Metric(
        "coverage_nuisance",
        "coverage, nuisance",
        "coverage, of the nuisance variables that were selected",
        lambda outcomes: outcomes.covered - outcomes.covered_true,
        denominator=lambda outcomes: outcomes.coefficients - outcomes.true_coefficients,
        is_proportion=True,
    ),
]
