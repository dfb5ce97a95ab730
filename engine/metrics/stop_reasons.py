"""Metrics of the search: its number of steps, and why it stopped."""

from stepaway.engine.fitting import codes
from stepaway.engine.metric import make_mean_metric, make_proportion_metric, make_stop_reason_metric

COMPONENTS = [
    make_mean_metric("steps", "steps", "entries and removals made"),
    make_stop_reason_metric("cycled", "cycled", codes.CYCLE),
    make_proportion_metric(
        "failed",
        "failed",
        "share in which no model could be fitted",
        lambda outcomes: outcomes.failed,
        "failed",
    ),
]
