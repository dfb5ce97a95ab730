"""The metrics of a linear response."""

import numpy as np

from stepaway.engine.metric import (
    Metric,
    make_in_out_metrics,
    make_mean_metric,
    make_proportion_metric,
)


def _make_error_ratio_metric(name: str) -> Metric:
    """Return the metric that divides the mean holdout error `name` by the mean training error."""
    label = name.upper()
    return Metric(
        f"{name}_ratio",
        f"holdout / training {label}",
        f"mean holdout {label} divided by mean training {label}",
        lambda outcomes: getattr(outcomes, f"{name}_out"),
        denominator=lambda outcomes: getattr(outcomes, f"{name}_in"),
    )


def _make_nonempty_metric(metric: Metric) -> Metric:
    """Return `metric` restricted to the replicates whose final model has at least one term."""
    return Metric(
        f"{metric.name}_nonempty",
        f"{metric.label}, if any selected",
        f"{metric.label}, over replicates that selected something",
        lambda outcomes: np.where(outcomes.selected > 0, metric.formula(outcomes), np.nan),
        is_proportion=metric.is_proportion,
    )


_RMSE_METRICS = make_in_out_metrics("rmse", "RMSE", "root mean squared error of the predictions")
_HOLDOUT_METRICS = [
    make_proportion_metric(
        "holdout_better",
        "holdout RMSE smaller",
        "share whose holdout RMSE is below the training RMSE",
        lambda outcomes: outcomes.rmse_out < outcomes.rmse_in,
        "rmse_out",
    ),
    make_proportion_metric(
        "holdout_within_10",
        "holdout RMSE within 10%",
        "share whose holdout RMSE is below 1.1 times the training RMSE",
        lambda outcomes: outcomes.rmse_out < 1.1 * outcomes.rmse_in,
        "rmse_out",
    ),
]

METRICS = (
    *_RMSE_METRICS,
    _make_error_ratio_metric("rmse"),
    *make_in_out_metrics("mae", "MAE", "mean absolute error of the predictions"),
    _make_error_ratio_metric("mae"),
    *make_in_out_metrics(
        "correlation", "correlation", "correlation of the predictions with the response"
    ),
    make_mean_metric(
        "r_squared", "R²", "share of the response's variance explained, on the training rows"
    ),
    make_mean_metric("adjusted_r_squared", "adjusted R²", "R², adjusted for the model's size"),
    *_HOLDOUT_METRICS,
    *map(_make_nonempty_metric, _RMSE_METRICS + _HOLDOUT_METRICS),
    Metric(
        "coverage_submodel",
        "submodel coverage",
        "share of intervals that cover the selected model's own coefficients",
        lambda outcomes: outcomes.covered_submodel,
        denominator=lambda outcomes: outcomes.coefficients,
        is_proportion=True,
    ),
)
