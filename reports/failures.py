"""Report the replicates in which a method had no model, and compare methods despite them.

A mean excludes those replicates. They are often the hardest ones, so a method that fails often
can look better than one that does not. Methods are therefore ranked on the same replicates.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from stepaway.engine.aggregation.accumulator import CellAccumulator, accumulate_outcomes
from stepaway.engine.aggregation.results import Results
from stepaway.engine.evaluate.outcome import FAILED
from stepaway.engine.metrics import STOP_METRICS
from stepaway.reports.numbers import format_count, format_list, format_percent

_MIN_COMMON_REPLICATES = 20


@dataclass(frozen=True)
class CommonReplicates:
    """Holds a cell's results on the replicates in which every compared method had a model."""

    accumulator: CellAccumulator  # every metric of an excluded method is undefined
    excluded_methods: tuple[int, ...] = ()  # indices of methods that fail too often to compare

    def describe_subset(self, method_labels: Sequence[str]) -> str:
        """Return a phrase such as "the 420 replicates in which every method had a model"."""
        exception = ""
        if self.excluded_methods:
            excluded_labels = [method_labels[index] for index in self.excluded_methods]
            exception = f" but {format_list(excluded_labels, 3)}"
        replicates = format_count(self.accumulator.replicate_count, "replicate")
        return f"the {replicates} in which every method{exception} had a model"


_COMMON_REPLICATES_CACHE: WeakKeyDictionary[CellAccumulator, CommonReplicates] = WeakKeyDictionary()


def find_common_replicates(results: Results, cell_index: int) -> CommonReplicates | None:
    """Return the cell's results on the retained replicates in which the methods all had a model.

    The methods that fail most are excluded until 20 replicates, or a tenth of those retained if
    that is fewer, are common to the rest. Return None if nothing failed, if everything failed, or
    if the study has only one method.
    """
    accumulator = results.cells[cell_index].accumulator
    failure_counts = results.count_failures(cell_index)
    if (
        len(failure_counts) < 2
        or not failure_counts.any()
        or failure_counts.min() == accumulator.replicate_count
    ):
        return None
    if accumulator not in _COMMON_REPLICATES_CACHE:
        outcomes = results.load_retained_outcomes(cell_index).astype(np.float64)
        has_model = outcomes[..., FAILED] == 0  # (replicates, methods)
        min_count = max(min(_MIN_COMMON_REPLICATES, len(outcomes) // 10), 1)
        compared = np.argsort(-has_model.sum(axis=0), kind="stable").tolist()
        excluded = []
        while len(compared) > 1 and has_model[:, compared].all(axis=1).sum() < min_count:
            excluded.append(compared.pop())
        common_outcomes = outcomes[has_model[:, compared].all(axis=1)]
        if not len(common_outcomes):
            return None
        common_outcomes[:, excluded] = np.nan
        _COMMON_REPLICATES_CACHE[accumulator] = CommonReplicates(
            accumulate_outcomes(results.study.select_cells(cell_index), 0, common_outcomes),
            tuple(sorted(excluded)),
        )
    return _COMMON_REPLICATES_CACHE[accumulator]


def get_comparable_accumulator(results: Results, cell_index: int, metric: str) -> CellAccumulator:
    """Return the accumulator on which the cell's methods may be ranked by `metric`.

    It covers the common replicates if there are failures, unless `metric` is in `STOP_METRICS`.
    """
    common = None if metric in STOP_METRICS else find_common_replicates(results, cell_index)
    return common.accumulator if common else results.cells[cell_index].accumulator


def describe_failures(
    results: Results, cell_indices: Iterable[int], method_indices: Iterable[int]
) -> str:
    """Return a sentence on how often these methods had no model in these cells, or "" if never."""
    cell_indices = list(cell_indices)
    failure_counts = np.sum([results.count_failures(index) for index in cell_indices], axis=0)
    replicate_count = sum(
        results.cells[index].accumulator.replicate_count for index in cell_indices
    )
    failing_indices = [index for index in method_indices if failure_counts[index]]
    if not failing_indices:
        return ""
    failing_indices.sort(key=lambda index: -failure_counts[index])
    labels = results.study.method_labels
    rates = [
        f"{format_percent(failure_counts[index] / replicate_count)} for {labels[index]}"
        for index in failing_indices
    ]
    return f"Replicates with no model are left out: {format_list(rates, 3)}."


def describe_chart_failures(
    results: Results, cell_indices: Sequence[int], method_indices: Sequence[int], metric: str | None
) -> str:
    """Return the note on failures under a chart of `metric` for these cells and methods, or ""."""
    if metric in STOP_METRICS:
        return ""
    text = describe_failures(results, cell_indices, method_indices)
    if text and len(method_indices) > 1:
        return f"{text} Methods are compared on the same replicates."
    return text
