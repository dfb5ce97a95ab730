"""Accumulate one cell's sufficient statistics, in memory that does not grow with the replicates."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from stepaway.engine.aggregation.sums import Estimate, Estimates, ExactSums, get_scratch_array
from stepaway.engine.aggregation.variables import VariableSums
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS, to_named_outcomes
from stepaway.engine.metrics import DISTRIBUTION_METRICS, list_family_metrics
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.study import Study

# The replicate with the maximum of each score is recorded for inspection. NaN does not qualify.
EXTREME_SCORE_FUNCTIONS: dict[str, Callable[[Any], Floats]] = {
    "worst": lambda outcomes: outcomes.error_out,
    "longest": lambda outcomes: outcomes.selected,
    "all-nuisance": lambda outcomes: np.where(
        (outcomes.true_selected == 0) & (outcomes.selected > 0), outcomes.selected, np.nan
    ),
    # The nuisance count of a model whose holdout error is under 1.1 times its training error.
    # The lower ratio of holdout error to training error breaks a tie.
    "lucky": lambda outcomes: np.where(
        (outcomes.selected > outcomes.true_selected)
        & (outcomes.error_out < 1.1 * outcomes.error_in),
        outcomes.selected
        - outcomes.true_selected
        + outcomes.error_in / (outcomes.error_in + outcomes.error_out),
        np.nan,
    ),
}


@dataclass(frozen=True, eq=False)
class CellAccumulator:
    """The sufficient statistics of every method in one cell. `+` merges disjoint replicates."""

    replicate_count: int
    means: ExactSums  # for metrics that are means
    ratios: ExactSums  # for metrics that are ratios of totals
    differences: ExactSums  # for paired differences of means from the baseline method
    ratio_differences: ExactSums  # for paired differences of ratios from the baseline method
    value_counts: Mapping[str, Ints]  # (methods, values) replicates with each integer value
    extremes: Mapping[str, Floats]  # (2, methods) the maximum score or −∞, and its replicate index
    variable_sums: VariableSums | None = None  # None in a run that was started without them

    @classmethod
    def make_empty(cls, method_count: int) -> CellAccumulator:
        """Return the accumulator of no replicates."""
        empty_sums = ExactSums((), np.zeros((3, 0, method_count, 1)))
        return cls(0, empty_sums, empty_sums, empty_sums, empty_sums, {}, {})

    def __add__(self, other: CellAccumulator) -> CellAccumulator:
        if not (self.replicate_count and other.replicate_count):
            return self if self.replicate_count else other
        variable_sums = None
        if self.variable_sums is not None and other.variable_sums is not None:
            variable_sums = self.variable_sums + other.variable_sums
        return CellAccumulator(
            self.replicate_count + other.replicate_count,
            self.means + other.means,
            self.ratios + other.ratios,
            self.differences + other.differences,
            self.ratio_differences + other.ratio_differences,
            _merge_mappings(self.value_counts, other.value_counts, _add_counts),
            _merge_mappings(self.extremes, other.extremes, _merge_extremes),
            variable_sums,
        )

    def compute_estimates(self, metrics: Sequence[str], differences: bool = False) -> Estimates:
        """Return estimates, (metrics, methods); with `differences`, minus the baseline method's.

        A metric that was never accumulated is NaN, with 0 replicates.
        """
        estimates = np.full((3, len(metrics), self.means.expansions.shape[2]), np.nan)
        estimates[2] = 0
        paired_sums = self.differences, self.ratio_differences
        for sums in paired_sums if differences else (self.means, self.ratios):
            if indices := [i for i, metric in enumerate(metrics) if metric in sums]:
                estimates[:, indices] = sums.compute_estimates([metrics[i] for i in indices])
        return Estimates(*estimates)


@dataclass(frozen=True)
class MetricAccumulator:
    """A view of one method's statistics in a `CellAccumulator`."""

    cell_accumulator: CellAccumulator
    method_index: int

    @property
    def replicate_count(self) -> int:
        return self.cell_accumulator.replicate_count

    def estimate_metric(self, metric: str, difference: bool = False) -> Estimate:
        """Return the estimate of `metric`; with `difference`, minus the baseline method's."""
        estimates = self.cell_accumulator.compute_estimates([metric], difference)
        return Estimate.from_floats(*(float(array[0, self.method_index]) for array in estimates))

    def estimate_difference(self, metric: str) -> Estimate:
        """Return the paired difference in `metric`: this method's minus the baseline method's."""
        return self.estimate_metric(metric, difference=True)

    def get_value_counts(self, name: str) -> Counter[int]:
        """Return the frequency of each value of a distribution metric, or of "stop_reason"."""
        if name not in self.cell_accumulator.value_counts:
            return Counter()
        counts = self.cell_accumulator.value_counts[name][self.method_index].tolist()
        return Counter({value: count for value, count in enumerate(counts) if count})

    def get_max_score(self, kind: str) -> float:
        """Return the maximum of `EXTREME_SCORE_FUNCTIONS[kind]`, or −∞ if no replicate has one."""
        extremes = self.cell_accumulator.extremes
        return float(extremes[kind][0, self.method_index]) if kind in extremes else -np.inf

    def get_extreme_replicate(self, kind: str) -> int | None:
        """Return the index of the first replicate that attains `get_max_score(kind)`, or None."""
        if self.get_max_score(kind) > -np.inf:
            return int(self.cell_accumulator.extremes[kind][1, self.method_index])
        return None


def accumulate_outcomes(
    study: Study, start_index: int, outcomes: Floats, variable_sums: VariableSums | None = None
) -> CellAccumulator:
    """Return the accumulator of `outcomes`, (replicates, methods, fields), in `study.cells[0]`.

    `start_index` is the index of the first replicate. Each NumPy call handles all methods at once,
    so that a worker seldom holds the GIL.
    """
    data = study.cells[0]
    field_values = get_scratch_array("fields", (len(OUTCOME_FIELDS), *outcomes.T.shape[1:]))
    field_values[:] = outcomes.T[: len(OUTCOME_FIELDS)]
    named_outcomes = to_named_outcomes(field_values.T, data)

    metrics = list_family_metrics(data.family)
    mean_metrics = [metric for metric in metrics if metric.denominator is None]
    mean_names = [metric.name for metric in mean_metrics]
    mean_formulas = [metric.formula for metric in mean_metrics]
    mean_values = _evaluate_formulas("means", mean_formulas, named_outcomes)
    ratio_metrics = [metric for metric in metrics if metric.denominator is not None]
    ratio_names = [metric.name for metric in ratio_metrics]
    ratio_formulas = [
        *(metric.formula for metric in ratio_metrics),
        *(metric.denominator for metric in ratio_metrics),
    ]
    ratio_values = _evaluate_formulas("ratios", ratio_formulas, named_outcomes)
    numerators, denominators = np.split(ratio_values, 2)

    if study.baseline:
        baseline = np.s_[:, study.method_labels.index(study.baseline), None]
        paired_values = get_scratch_array("paired", mean_values.shape)
        np.subtract(mean_values, mean_values[baseline], out=paired_values)
        differences = ExactSums.from_values(mean_names, paired_values)
        ratio_differences = ExactSums.from_values(
            ratio_names, numerators, denominators, numerators[baseline], denominators[baseline]
        )
    else:
        differences = CellAccumulator.make_empty(len(study.methods)).differences
        ratio_differences = differences

    integer_values = {name: mean_values[mean_names.index(name)] for name in DISTRIBUTION_METRICS}
    integer_values["stop_reason"] = named_outcomes.stop_reason
    return CellAccumulator(
        replicate_count=len(outcomes),
        means=ExactSums.from_values(mean_names, mean_values),
        ratios=ExactSums.from_values(ratio_names, numerators, denominators),
        differences=differences,
        ratio_differences=ratio_differences,
        value_counts={name: _count_values(values) for name, values in integer_values.items()},
        extremes={
            kind: _find_max_scores(compute_scores(named_outcomes), start_index)
            for kind, compute_scores in EXTREME_SCORE_FUNCTIONS.items()
        },
        variable_sums=variable_sums,
    )


def _evaluate_formulas(
    buffer_name: str, formulas: Sequence[Any], named_outcomes: SimpleNamespace
) -> Floats:
    """Return the values, (formulas, methods, replicates), in the scratch array `buffer_name`."""
    values = get_scratch_array(buffer_name, (len(formulas), *named_outcomes.failed.shape))
    for row, formula in zip(values, formulas, strict=True):
        row[:] = formula(named_outcomes)
    return values


def _count_values(values: Floats) -> Ints:
    """Return the frequencies, (methods, values), of 0, 1, 2, … in `values`, (methods, replicates).

    NaN is not counted. It sorts, because `np.bincount` holds the GIL.
    """
    bin_indices = np.fmax(values, -1).astype(np.int32)  # −1 where undefined
    method_count = len(values)
    bin_count = int(bin_indices.max()) + 2
    bin_indices += 1 + bin_count * np.arange(method_count, dtype=np.int32)[:, None]
    bin_indices.sort(axis=1)
    all_bins = np.arange(method_count * bin_count + 1, dtype=np.int32)
    bin_starts = bin_indices.ravel().searchsorted(all_bins)
    return np.diff(bin_starts).reshape(method_count, bin_count)[:, 1:]


def _find_max_scores(scores: Floats, start_index: int) -> Floats:
    """Return each method's maximum score and the index of its replicate, (2, methods)."""
    scores = np.fmax(scores, -np.inf)
    return np.array([scores.max(axis=1), start_index + scores.argmax(axis=1)])


def _add_counts(left: Ints, right: Ints) -> Ints:
    """Add two frequency tables, treating the missing columns of the narrower one as 0."""
    narrow, wide = sorted((left, right), key=np.shape)
    total = wide.copy()
    total[:, : narrow.shape[1]] += narrow
    return total


def _merge_extremes(left: Floats, right: Floats) -> Floats:
    """Keep the higher score for each method. The earlier replicate wins a tie."""
    return np.where(
        (right[0] > left[0]) | (right[0] == left[0]) & (right[1] < left[1]), right, left
    )


def _merge_mappings(
    left: Mapping[str, Any], right: Mapping[str, Any], combine: Callable[[Any, Any], Any]
) -> dict[str, Any]:
    """Combine the values of the keys that both mappings have, and drop the other keys."""
    return {key: combine(value, right[key]) for key, value in left.items() if key in right}
