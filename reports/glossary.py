"""Define the accuracy measures in sentences, for the reports that print them."""

from collections.abc import Iterable

_DEFINITION_BY_MEASURE = {
    "rmse": "RMSE (root mean squared error) is the typical size of a prediction error.",
    "mae": "MAE (mean absolute error) is the average size of a prediction error.",
    "log_loss": (
        "Log loss is the mean of −log of the probability given to the observed outcome; "
        "lower is better."
    ),
    "brier": "The Brier score is the mean squared error of the predicted probabilities.",
    "auc": (
        "AUC (area under the ROC curve) is the probability that the model ranks an event above a "
        "non-event; 0.5 is chance and 1 is perfect."
    ),
}


def define_measures(metric_names: Iterable[str]) -> list[str]:
    """Return one sentence for each accuracy measure that any of `metric_names` is based on.

    A metric's name starts with its measure's, as "rmse_out" does. Other metrics are ignored.
    """
    names = tuple(metric_names)
    return [
        definition
        for measure, definition in _DEFINITION_BY_MEASURE.items()
        if any(name.startswith(measure) for name in names)
    ]
