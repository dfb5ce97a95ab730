"""Count and summarise the true and nuisance variables selected in each replicate."""

from dataclasses import dataclass, replace

import numpy as np

from stepaway.engine.aggregation.results import Results
from stepaway.engine.numerics.kernel import Floats
from stepaway.reports.charts.batch import build_size_histogram
from stepaway.reports.charts.chart import Chart
from stepaway.reports.numbers import format_count, format_percent


@dataclass(frozen=True)
class ReplicateGrid:
    """Holds the selection counts of one method in one cell, for each retained replicate."""

    true_counts: Floats  # (replicates,) true variables selected; NaN where there was no model
    nuisance_counts: Floats  # (replicates,) nuisance variables selected; NaN likewise
    true_variable_count: int  # in the true model
    nuisance_label: str  # the study's word for nuisance variables

    @classmethod
    def from_results(cls, results: Results, cell_index: int, method_index: int) -> ReplicateGrid:
        """Return the grid of one method, from the cell's retained replicates."""
        outcomes = results.load_retained_outcomes(cell_index, ["selected", "true_selected"])
        selected_counts, true_counts = outcomes[:, method_index].T.astype(float)
        return cls(
            true_counts,
            selected_counts - true_counts,
            results.study.cells[cell_index].true_variables,
            results.study.adapt_nuisance_term("nuisance"),
        )

    def __len__(self) -> int:
        return len(self.true_counts)

    def take_first(self, replicate_count: int) -> ReplicateGrid:
        """Return a grid of the first `replicate_count` replicates."""
        return replace(
            self,
            true_counts=self.true_counts[:replicate_count],
            nuisance_counts=self.nuisance_counts[:replicate_count],
        )

    @property
    def legend(self) -> str:
        """Return the key to the grid's markers."""
        true_legend = "● true  · missed  " if self.true_variable_count else ""
        return f"{true_legend}○ {self.nuisance_label}"

    def describe_totals(self) -> str:
        """Return sentences on the variables selected and the rate of exact recovery."""
        has_model = np.isfinite(self.true_counts)
        if not has_model.any():
            return "Each row will be one replicate: new data, and the model that it ends with."
        true_counts = self.true_counts[has_model]
        nuisance_counts = self.nuisance_counts[has_model]
        selected_count = int(true_counts.sum() + nuisance_counts.sum())
        text = format_count(len(self), "replicate")
        if not has_model.all():
            text = f"{has_model.sum():,} of {text} had a model"
        text += f": {format_count(selected_count, 'variable')} selected"
        if selected_count:
            nuisance_percent = format_percent(nuisance_counts.sum() / selected_count)
            text += f", {nuisance_percent} of them {self.nuisance_label}"
        is_exact = (true_counts == self.true_variable_count) & (nuisance_counts == 0)
        exact_percent = format_percent(float(is_exact.mean()))
        if not self.true_variable_count:
            return f"{text}. The model was correctly empty in {exact_percent}."
        missed_percent = format_percent(float((true_counts < self.true_variable_count).mean()))
        return (
            f"{text}. A true variable was missed in {missed_percent}; "
            f"the true model was found in {exact_percent}."
        )

    def build_histogram(self) -> Chart:
        """Return the histogram of model sizes over the replicates that had a model."""
        model_sizes = (self.true_counts + self.nuisance_counts)[np.isfinite(self.true_counts)]
        return build_size_histogram(np.bincount(model_sizes.astype(int)))
