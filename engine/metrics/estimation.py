"""Metrics of estimation error: the distance from the estimates to the true coefficients."""

from stepaway.engine.metric import Metric, make_mean_metric

COMPONENTS = [
    make_mean_metric(
        "model_error", "model error", "(b − β)′Σ(b − β): what estimation adds to squared error"
    ),
    make_mean_metric(
        "relative_risk",
        "relative risk",
        "model error divided by the null model's, which estimates every β as 0",
    ),
    make_mean_metric(
        "calibration_slope",
        "calibration slope",
        "slope of the holdout response on the predictions; below 1, they are too extreme",
    ),
    Metric(
        "selection_bias",
        "selection bias",
        "mean of b − β for a selected coefficient, in the direction that got it selected",
        lambda outcomes: outcomes.signed_error,
        denominator=lambda outcomes: outcomes.coefficients,
    ),
    Metric(
        "coefficient_bias",
        "size excess",
        "mean excess of a selected coefficient's size over the true one's, sampling noise included",
        lambda outcomes: outcomes.excess,
        denominator=lambda outcomes: outcomes.coefficients,
    ),
]
