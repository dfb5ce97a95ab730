"""Present one cell's per-variable results, with the variables' names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.retained import ESTIMATION_ERROR_FIELDS
from stepaway.engine.aggregation.sums import Estimate, Estimates
from stepaway.engine.aggregation.variables import VARIABLE_METRICS, VariableSums
from stepaway.engine.errors import InputError
from stepaway.engine.evaluate.variable_accumulator import POOLED_GROUPS
from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.settings import SettingError


@dataclass(frozen=True)
class VariableResults:
    """One cell's results for each tracked column, in column order, and then each pooled group.

    A variable index refers to that order, as in `names`.
    """

    results: Results
    cell_index: int

    @property
    def is_available(self) -> bool:
        """Whether the cell has per-variable sums."""
        return self.results.cells[self.cell_index].accumulator.variable_sums is not None

    @property
    def _sums(self) -> VariableSums:
        if (sums := self.results.cells[self.cell_index].accumulator.variable_sums) is None:
            raise InputError(
                "This run was begun before results were kept for each variable. Start a new one."
                if self.results.completed_counts[self.cell_index]
                else "There are no results yet."
            )
        return sums

    @cached_property
    def group_indices(self) -> list[int]:
        """Each variable's index among the groups of `VariableAccumulator`."""
        if not self.results.completed_counts[self.cell_index]:
            return []
        tracked_groups: list[int] = (
            len(POOLED_GROUPS) + self._sums.column_indices.argsort()
        ).tolist()
        if len(tracked_groups) >= self.results.study.cells[self.cell_index].column_count:
            return tracked_groups
        counts = self._sums.moments.get_total("count") + self._sums.moments.get_total("infinite")
        pooled_groups = [index for index in range(len(POOLED_GROUPS)) if counts[:, index].any()]
        return tracked_groups + pooled_groups

    @cached_property
    def names(self) -> list[str]:
        """Each variable's column label, or the name of its pooled group."""
        column_indices = self._sums.column_indices.tolist() if self.group_indices else []
        group_names = list(POOLED_GROUPS)
        if column_indices:
            labels = self.results.study.cells[self.cell_index].list_column_labels()
            group_names = [f"other {name}" for name in POOLED_GROUPS]
            group_names += [labels[index] for index in column_indices]
        return [group_names[index] for index in self.group_indices]

    def is_pooled(self, variable_index: int) -> bool:
        """Return whether the variable is a pooled group, rather than a single column."""
        return self.group_indices[variable_index] < len(POOLED_GROUPS)

    def find_variable(self, name: str, key: str = "variable") -> int:
        """Return the index of the variable called `name`, or raise `SettingError` for `key`."""
        index_by_name = {label: index for index, label in enumerate(self.names)}
        return find_index_by_name(name, index_by_name, key)

    @cached_property
    def true_coefficients(self) -> Floats:
        """Each variable's mean β, or mean |β| for a pooled group, to 13 significant digits."""
        if not self.group_indices:
            return np.zeros(0)
        totals = self._sums.moments.get_total("truth").sum(axis=0)
        counts = self._sums.moments.get_total("count").sum(axis=0)
        with np.errstate(invalid="ignore"):
            means = (totals / counts)[self.group_indices]
        return np.array([float(f"{mean:.13g}") for mean in means])

    def compute_estimates(self, metric: str) -> Estimates:
        """Return estimates, (methods, variables). A method that cannot give `metric` gets NaN."""
        methods = self.results.study.methods
        definition = VARIABLE_METRICS[metric]
        if not self.group_indices:
            return Estimates(*np.zeros((3, len(methods), 0)))
        group_estimates = np.array(definition.compute_estimates(self._sums.moments))
        estimates = group_estimates[:, :, self.group_indices]
        unsupported_mask = [
            not getattr(method.kind, definition.required_capability, True) for method in methods
        ]
        estimates[:2, unsupported_mask] = np.nan
        estimates[2, unsupported_mask] = 0
        return Estimates(*estimates)

    def estimate_by_name(self, metric: str, method_index: int, name: str) -> Estimate:
        """Return the estimate for the variable `name`, undefined if the cell has none for it."""
        try:
            variable_index = self.find_variable(name)
        except InputError, SettingError:
            return Estimate()
        estimates = self.compute_estimates(metric)
        return Estimate.from_floats(
            *(float(array[method_index, variable_index]) for array in estimates)
        )

    @property
    def plotted_indices(self) -> Sequence[int]:
        """The indices of the variables whose estimation errors are retained for plots."""
        return [
            variable_index
            for variable_index, group_index in enumerate(self.group_indices)
            if group_index < len(ESTIMATION_ERROR_FIELDS)
        ]

    def get_estimation_errors(self, method_index: int, variable_index: int) -> Floats:
        """Return b − β for each retained replicate in which the method selected the variable."""
        field = ESTIMATION_ERROR_FIELDS[self.group_indices[variable_index]]
        errors = self.results.load_retained_outcomes(self.cell_index, [field])[:, method_index, 0]
        return errors[np.isfinite(errors)].astype(np.float64)
