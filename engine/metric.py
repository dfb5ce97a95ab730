"""Define `Metric`, and the factories for its common forms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.numerics.kernel import Floats

# Maps the result of `to_named_outcomes`, which has a (methods, replicates) array for each outcome,
# to an array of that shape. NaN marks an undefined value.
type MetricFormula = Callable[[Any], Floats]


@dataclass(frozen=True)
class Metric:
    """A performance measure: the mean of `formula` over replicates, or a ratio of two totals."""

    name: str
    label: str  # short enough for a column heading
    description: str
    formula: MetricFormula
    denominator: MetricFormula | None = None  # if set, the metric is Σ formula / Σ denominator
    is_proportion: bool = False  # shown as a percentage


def make_mean_metric(name: str, label: str, description: str) -> Metric:
    """Return the metric that is the mean of the outcome called `name`."""
    return Metric(name, label, description, lambda outcomes: getattr(outcomes, name))


def make_proportion_metric(
    name: str, label: str, description: str, predicate: MetricFormula, required_outcome: str
) -> Metric:
    """Return the metric that is the proportion of replicates that satisfy `predicate`.

    Replicates in which the outcome called `required_outcome` is NaN are excluded.
    """

    def compute_indicator(outcomes: Any) -> Floats:
        return np.where(np.isnan(getattr(outcomes, required_outcome)), np.nan, predicate(outcomes))

    return Metric(name, label, description, compute_indicator, is_proportion=True)


def make_in_out_metrics(name: str, label: str, description: str) -> list[Metric]:
    """Return the mean metrics `{name}_in`, on the training rows, and `{name}_out`, on holdout."""
    return [
        make_mean_metric(f"{name}_in", f"training {label}", f"{description}, on the training rows"),
        make_mean_metric(f"{name}_out", f"holdout {label}", f"{description}, on the holdout rows"),
    ]


def make_stop_reason_metric(name: str, label: str, stop_code: int) -> Metric:
    """Return the metric that is the proportion of searches that ended with `stop_code`."""
    description = f'share whose search ended in "{STOP_REASONS[stop_code]}"'
    return make_proportion_metric(
        name, label, description, lambda outcomes: outcomes.stop_reason == stop_code, "failed"
    )
