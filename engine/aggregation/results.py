"""Hold a study's results so far, and compute statistics of its retained replicates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.aggregation.accumulator import CellAccumulator, MetricAccumulator
from stepaway.engine.aggregation.retained import (
    MAX_RETAINED_REPLICATES,
    RetainedChunk,
    RetainedReader,
)
from stepaway.engine.aggregation.sums import Estimate, estimate_proportion
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS, to_named_outcomes
from stepaway.engine.metrics import DISTRIBUTION_METRICS, METRICS
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.study import Study


@dataclass(frozen=True)
class CellResults:
    """One cell's statistics over all its replicates, and the outcomes of the retained ones."""

    accumulator: CellAccumulator
    retained_chunks: tuple[RetainedChunk, ...] = ()  # those that are in memory


@dataclass(frozen=True)
class Results:
    """The results of every cell. They are immutable, so one thread can read while another merges.

    Accumulators cover every completed replicate. Individual outcomes are retained only for the
    first `MAX_RETAINED_REPLICATES` of each cell.
    """

    study: Study
    cells: tuple[CellResults, ...]
    retained_reader: RetainedReader | None = None  # reads the chunks that are not in memory

    @classmethod
    def make_empty(cls, study: Study) -> Self:
        """Return the results of `study` before any replicate has run."""
        empty_cell = CellResults(CellAccumulator.make_empty(len(study.methods)))
        return cls(study, (empty_cell,) * len(study.cells))

    def merge_chunk(
        self, cell_index: int, accumulator: CellAccumulator, retained_chunk: RetainedChunk | None
    ) -> Results:
        """Return a copy that includes the next replicates of one cell."""
        cells = list(self.cells)
        chunks = cells[cell_index].retained_chunks
        if retained_chunk:
            chunks = (*chunks, retained_chunk)
        cells[cell_index] = CellResults(cells[cell_index].accumulator + accumulator, chunks)
        return replace(self, cells=tuple(cells))

    def offload_retained(self, retained_reader: RetainedReader) -> Results:
        """Return a copy that reads retained chunks with `retained_reader`, and holds none."""
        cells = tuple(
            CellResults(cell.accumulator) if cell.retained_chunks else cell for cell in self.cells
        )
        return Results(self.study, cells, retained_reader)

    @property
    def completed_counts(self) -> list[int]:
        """The number of completed replicates of each cell."""
        return [cell.accumulator.replicate_count for cell in self.cells]

    @property
    def completed_count(self) -> int:
        return sum(self.completed_counts)

    @property
    def total_count(self) -> int:
        """The number of requested replicates, summed over the cells."""
        return self.study.replicate_count * len(self.cells)

    @property
    def is_complete(self) -> bool:
        return self.completed_count >= self.total_count

    def get_accumulator(self, cell_index: int, method_index: int) -> MetricAccumulator:
        """Return one method's statistics in one cell."""
        return MetricAccumulator(self.cells[cell_index].accumulator, method_index)

    def load_retained_outcomes(
        self, cell_index: int, fields: Sequence[str] = OUTCOME_FIELDS
    ) -> NDArray[np.float32]:
        """Return the outcomes of a cell's retained replicates, (replicates, methods, fields)."""
        cell = self.cells[cell_index]
        method_count = len(self.study.methods)
        retained_count = min(cell.accumulator.replicate_count, MAX_RETAINED_REPLICATES)
        stored_chunks = []
        if self.retained_reader and retained_count:
            stored_chunks = self.retained_reader(cell_index)
        outcomes = np.full((retained_count, method_count, len(fields)), np.nan, np.float32)
        # The file may be newer than these results, so its chunks may repeat or exceed theirs.
        for chunk in (*stored_chunks, *cell.retained_chunks):
            start = chunk.start_index
            if start < retained_count:
                values = chunk.decompress_outcomes(method_count, fields)[: retained_count - start]
                outcomes[start : start + len(values)] = values
        return outcomes

    def _load_named_outcomes(self, cell_index: int, method_index: int) -> SimpleNamespace:
        return to_named_outcomes(
            self.load_retained_outcomes(cell_index)[:, method_index], self.study.cells[cell_index]
        )

    def compute_metric_values(self, cell_index: int, method_index: int, metric: str) -> Floats:
        """Return the value of `metric` in each retained replicate; NaN where it is undefined."""
        outcomes = self._load_named_outcomes(cell_index, method_index)
        return METRICS[metric].formula(outcomes)

    def estimate_median(self, cell_index: int, method_index: int, metric: str) -> Estimate:
        """Return the median of `metric` over the retained replicates.

        Its standard error is the width of the 95% order-statistic interval divided by 2z, where z
        is the normal quantile of that interval's ranks. It needs at least 6 values.
        """
        values = self.compute_metric_values(cell_index, method_index, metric)
        values = np.sort(values[np.isfinite(values)])
        n = len(values)
        if n < 6:
            return Estimate(float(np.median(values)) if n else None, None, n)
        lower_index = max(round((n + 1) / 2 - 0.98 * math.sqrt(n)) - 1, 0)
        upper_index = n - 1 - lower_index
        z_score = (upper_index - lower_index) / math.sqrt(n)
        mcse = float(values[upper_index] - values[lower_index]) / (2 * z_score)
        return Estimate(float(np.median(values)), mcse, n)

    def estimate_proportion_at_least(
        self, cell_index: int, method_index: int, metric: str, threshold: float
    ) -> Estimate:
        """Return the proportion of replicates in which `metric` is at least `threshold`.

        It uses all replicates for `DISTRIBUTION_METRICS`, and the retained ones for other metrics.
        """
        if metric in DISTRIBUTION_METRICS:
            counts = self.get_accumulator(cell_index, method_index).get_value_counts(metric)
            success_count = sum(count for value, count in counts.items() if value >= threshold)
            return estimate_proportion(success_count, counts.total())
        values = self.compute_metric_values(cell_index, method_index, metric)
        return estimate_proportion(int((values >= threshold).sum()), int(np.isfinite(values).sum()))

    def compute_proportion_worse(
        self, cell_index: int, method_index: int, holdout_error: float
    ) -> float | None:
        """Return the proportion of retained replicates with an error above `holdout_error`.

        It is at least 1e-9 if any replicate, retained or not, has such an error. It is None if no
        retained replicate has a holdout error.
        """
        _, holdout_errors = self.get_prediction_errors(cell_index, method_index)
        if not len(holdout_errors):
            return None
        threshold = holdout_error * (1 + 1e-6)  # retained outcomes are rounded to float32
        max_error = self.get_accumulator(cell_index, method_index).get_max_score("worst")
        lower_bound = 1e-9 if max_error > threshold else 0.0
        return max(float((holdout_errors > threshold).mean()), lower_bound)

    def compute_removal_proportion(self, cell_index: int, method_index: int) -> float:
        """Return the proportion of retained replicates in which the search removed a term.

        The method must start from the empty model.
        """
        outcomes = self._load_named_outcomes(cell_index, method_index)
        return float((outcomes.steps > outcomes.selected).mean())

    def get_prediction_errors(self, cell_index: int, method_index: int) -> tuple[Floats, Floats]:
        """Return the training and holdout errors of the retained replicates that have a model."""
        outcomes = self._load_named_outcomes(cell_index, method_index)
        finite_mask = np.isfinite(outcomes.error_out)
        return outcomes.error_in[finite_mask], outcomes.error_out[finite_mask]

    def count_failures(self, cell_index: int) -> Floats:
        """Return the number of failed replicates of each method."""
        estimates = self.cells[cell_index].accumulator.compute_estimates(["failed"])
        return np.asarray(np.nan_to_num(estimates.value[0] * estimates.replicates[0]).round())

    def find_typical_replicate(self, cell_index: int, method_index: int) -> int | None:
        """Return the index of the retained replicate nearest the medians, or None if all failed.

        The distance is L1, on the standardised model size, number of true variables selected,
        training error and holdout error.
        """
        outcomes = self._load_named_outcomes(cell_index, method_index)
        replicate_indices = np.flatnonzero(np.isfinite(outcomes.error_out))
        if not len(replicate_indices):
            return None
        features = np.array(
            [outcomes.selected, outcomes.true_selected, outcomes.error_in, outcomes.error_out]
        )
        features = np.nan_to_num(features[:, replicate_indices])
        distances = features - np.median(features, axis=1, keepdims=True)
        distances /= features.std(axis=1, keepdims=True) + 1e-300
        return int(replicate_indices[np.abs(distances).sum(axis=0).argmin()])
