"""Compare a scenario's expected figures with the simulation's estimates."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.retained import MAX_RETAINED_REPLICATES
from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.metrics import DISTRIBUTION_METRICS, METRICS, STOP_METRICS
from stepaway.scenarios.schema import Expectation, ExpectedFigure

type Verdict = Literal["agrees", "known difference", "disagrees", "not tested"]


@dataclass(frozen=True)
class Comparison:
    """An expected figure, its estimate, and the largest difference at which they agree."""

    label: str
    expected: Expectation
    estimate: Estimate
    is_proportion: bool
    tolerance: float | None  # None if the figure is not tested
    failure_count: int = 0  # replicates with no model, which `estimate` excludes

    @property
    def verdict(self) -> Verdict:
        """Whether the estimate is within `tolerance` of the expected value."""
        if self.tolerance is None or self.estimate.value is None:
            return "not tested"
        if abs(self.estimate.value - self.expected.value) <= self.tolerance:
            return "agrees"
        return "known difference" if self.expected.known_difference else "disagrees"


def compare_figure(figure: ExpectedFigure, results: Results) -> Comparison:
    """Return the comparison of `figure` with its estimate, and the count of excluded failures."""
    comparison = _compare_estimate(figure, results)
    if not figure.expected.variable and figure.expected.metric in STOP_METRICS:
        return comparison
    return replace(
        comparison, failure_count=int(results.count_failures(figure.cell)[figure.method])
    )


def _compare_estimate(figure: ExpectedFigure, results: Results) -> Comparison:
    """Return the comparison, with tolerance 3·√(mcse² + source_se²) + a rounding allowance.

    `source_se` is stated by the source, or scaled from `mcse` by the source's replicate count, or
    else 0. The allowance is for the rounding of the published value.
    """
    expected = figure.expected
    accumulator = results.get_accumulator(figure.cell, figure.method)
    metric = (VARIABLE_METRICS if expected.variable else METRICS)[expected.metric]
    label = metric.label
    is_proportion = metric.is_proportion
    replicate_count = accumulator.replicate_count
    if expected.maximum:
        counts = accumulator.get_value_counts(metric.name)
        estimate = Estimate(max(counts, default=None), None, counts.total())
        return Comparison(f"most {label}", expected, estimate, False, None)
    if expected.variable:
        label = f"{expected.variable}: {label}"
        estimate = VariableResults(results, figure.cell).estimate_by_name(
            metric.name, figure.method, expected.variable
        )
    elif expected.at_least is not None:
        estimate = results.estimate_proportion_at_least(
            figure.cell, figure.method, metric.name, expected.at_least
        )
        label = f"{label} ≥ {expected.at_least:g}"
        is_proportion = True
        if metric.name not in DISTRIBUTION_METRICS:
            replicate_count = min(replicate_count, MAX_RETAINED_REPLICATES)
    else:
        estimate = accumulator.estimate_metric(metric.name)
    if estimate.mcse is None:
        return Comparison(label, expected, estimate, is_proportion, None)
    rounding_allowance = 0.01 if is_proportion else 0.01 * abs(expected.value)
    if metric.name.startswith("correlation") and not is_proportion:
        rounding_allowance = 0.005
    source_se = expected.se
    if expected.replicates:
        source_se = estimate.mcse * math.sqrt(replicate_count / expected.replicates)
    tolerance = 3 * math.hypot(estimate.mcse, source_se or 0) + rounding_allowance
    return Comparison(label, expected, estimate, is_proportion, tolerance)
