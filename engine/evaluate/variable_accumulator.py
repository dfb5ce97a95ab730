"""Per-variable sums over replicates, from which the per-variable metrics are computed.

A replicate updates only its selected and its true variables, so the cost does not grow with the
number of candidates. Each tracked column is a group by itself. The untracked columns are pooled in
two groups, true and nuisance.
"""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.evaluate.outcome import FIRST_ERROR_INDEX
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.truth import build_effect_parameters
from stepaway.engine.numerics.kernel import Floats, Ints, Values, elementwise, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    assign_values,
    gather_values,
    multiply_values,
)

# A group's totals in one replicate. In a pooled group, errors are signed by the true coefficient.
TOTAL_NAMES = (
    *("one", "count", "truth", "error", "squared_error"),
    *("selected", "any_selected", "selected_error", "variance", "covered", "rejected"),
    "infinite",  # selected with no finite estimate, and so in no other total
)
_ONE, _COUNT, _TRUTH, _ERROR, _SQUARED_ERROR, _SELECTED, _ANY_SELECTED, _SELECTED_ERROR = range(8)
_VARIANCE, _COVERED, _REJECTED, _INFINITE = range(8, 12)
# The products of two totals that are summed over replicates.
MOMENTS = (
    *(("one", name) for name in TOTAL_NAMES),
    *((name, name) for name in TOTAL_NAMES if name not in ("one", "truth", "any_selected")),
    *(("count", name) for name in ("error", "squared_error", "selected")),
    *(("error", "squared_error"), ("count", "infinite"), ("selected", "infinite")),
    *(("selected", name) for name in ("selected_error", "variance", "covered", "rejected")),
)
POOLED_GROUPS = ("true", "nuisance")  # the first two groups
TRUE_GROUP, NUISANCE_GROUP = range(2)
UNTRACKED = -1  # the group index of a column that is pooled
_TRACKED_TOTALS = 2  # the row of `replicate_totals` that each tracked column reuses
RECORD_FIELDS = (
    *("replicate", "method", "column", "true_coefficient"),
    *("selected", "estimate", "standard_error", "covered", "significant"),
)
MAX_PLOTTED_GROUPS = 42  # the number of leading groups whose errors are stored in an outcome row
# Each sum is a floating-point expansion of this many doubles, or about 180 bits. The order of
# addition then never affects a result, so chunks of any size give the same sums.
_EXPANSION_LENGTH = 4
_MAX_ABS_ERROR = 1e70  # errors are clipped to this, so that their fourth power does not overflow


class VariableAccumulator(NamedTuple):
    """The sums of `MOMENTS` for each method and group, and any per-coefficient records."""

    group_indices: Ints  # (columns,) each column's group, or UNTRACKED
    sums: Floats  # (methods, groups, expansion length, moments)
    replicate_totals: Floats  # (3, totals) for the two pooled groups, and for one tracked column
    moment_indices: Ints  # (2, moments) the indices in TOTAL_NAMES of each moment's two factors
    workspace: Floats  # (3, moments)
    records: Floats  # (capacity, RECORD_FIELDS) with a capacity of 0 unless records are requested
    record_count: Ints  # (1,) the rows of `records` in use
    current_indices: Ints  # (2,) of the replicate and the method that are being evaluated


class CoefficientRecord(NamedTuple):
    """The result for one column in one replicate. Flags are 1 or 0; an undefined value is NaN."""

    column_index: int
    true_coefficient: float
    is_selected: float
    estimate: float  # 0 if the column is not selected, and ±∞ if it has no finite estimate
    variance: float
    is_covered: float
    is_significant: float


def select_tracked_columns(data: DataSettings, max_count: int) -> Ints:
    """Return up to `max_count` columns to track: the true columns, and then the others in order.

    No column is tracked if the true columns differ between replicates.
    """
    if not data.has_fixed_true_columns:
        return np.zeros(0, np.int64)
    true_columns = build_effect_parameters(data).column_indices
    column_indices, first_occurrences = np.unique(
        np.concatenate([true_columns, np.arange(data.column_count)]), return_index=True
    )
    return np.asarray(column_indices[first_occurrences.argsort()][:max_count])


def allocate_variable_accumulator(
    column_count: int, tracked_columns: Ints, method_count: int, record_capacity: int = 0
) -> VariableAccumulator:
    """Return an empty accumulator, with the pooled groups and one for each of `tracked_columns`."""
    group_indices = np.full(column_count, UNTRACKED, np.int64)
    group_indices[tracked_columns] = len(POOLED_GROUPS) + np.arange(len(tracked_columns))
    group_count = len(POOLED_GROUPS) + len(tracked_columns)
    return VariableAccumulator(
        group_indices=group_indices,
        sums=np.zeros((method_count, group_count, _EXPANSION_LENGTH, len(MOMENTS))),
        replicate_totals=np.zeros((3, len(TOTAL_NAMES))),
        moment_indices=np.array(
            [[TOTAL_NAMES.index(moment[factor]) for moment in MOMENTS] for factor in range(2)]
        ),
        workspace=np.zeros((3, len(MOMENTS))),
        records=np.empty((record_capacity, len(RECORD_FIELDS))),
        record_count=np.zeros(1, np.int64),
        current_indices=np.zeros(2, np.int64),
    )


def split_accumulator_by_cell(
    accumulator: VariableAccumulator, cell_count: int
) -> list[VariableAccumulator]:
    """Return one accumulator for each of the `cell_count` cells that shared `accumulator`.

    In `accumulator`, a method's index is cell index × methods per cell + its index in the cell.
    """
    records = accumulator.records[: accumulator.record_count[0]].copy()
    method_field = RECORD_FIELDS.index("method")
    methods_per_cell = len(accumulator.sums) // cell_count
    cell_indices, method_indices = np.divmod(records[:, method_field], methods_per_cell)
    records[:, method_field] = method_indices
    return [
        accumulator._replace(sums=sums, records=records[cell_indices == cell_index])
        for cell_index, sums in enumerate(np.split(accumulator.sums, cell_count))
    ]


@kernel
def accumulate_estimate(
    accumulator: VariableAccumulator, record: CoefficientRecord, out: Floats
) -> None:
    """Add the `record` of a selected or true column to its group's totals.

    A tracked column is added to the sums at once, and its error is stored in the outcome row `out`
    if it is selected and plotted. Pooled columns are added by `accumulate_pooled_groups`.
    """
    group = accumulator.group_indices[record.column_index]
    is_tracked = group != UNTRACKED
    if is_tracked:
        totals_index = _TRACKED_TOTALS
        sign = 1.0
    else:
        totals_index = TRUE_GROUP if record.true_coefficient else NUISANCE_GROUP
        sign = -1.0 if record.true_coefficient < 0 else 1.0
    totals = accumulator.replicate_totals[totals_index]
    error = sign * min(
        max(record.estimate - record.true_coefficient, -_MAX_ABS_ERROR), _MAX_ABS_ERROR
    )
    is_finite = abs(record.estimate) < math.inf
    totals[_COUNT if is_finite else _INFINITE] += 1
    if is_finite:
        totals[_TRUTH] += sign * record.true_coefficient
        totals[_ERROR] += error
        totals[_SQUARED_ERROR] += error * error
    if record.is_selected and is_finite:
        totals[_SELECTED] += 1
        totals[_SELECTED_ERROR] += error
        if not math.isnan(record.variance):
            totals[_VARIANCE] += min(record.variance, _MAX_ABS_ERROR * _MAX_ABS_ERROR)
            totals[_COVERED] += record.is_covered
            if record.is_significant > 0:
                totals[_REJECTED] += 1
        if is_tracked and FIRST_ERROR_INDEX + group < len(out):
            out[FIRST_ERROR_INDEX + group] = error
    if is_tracked:
        _accumulate_moments(accumulator, totals, group)
    if len(accumulator.records):
        row = accumulator.records[accumulator.record_count[0]]  # in the order of RECORD_FIELDS
        row[0] = accumulator.current_indices[0]
        row[1] = accumulator.current_indices[1]
        row[2] = record.column_index
        row[3] = record.true_coefficient
        row[4] = record.is_selected
        row[5] = record.estimate
        row[6] = math.sqrt(record.variance)
        row[7] = record.is_covered
        row[8] = record.is_significant
        accumulator.record_count[0] += 1


@kernel
def accumulate_pooled_groups(accumulator: VariableAccumulator) -> None:
    """Add the two pooled groups to the sums, after a model's last `accumulate_estimate`."""
    true_totals = accumulator.replicate_totals[TRUE_GROUP]
    nuisance_totals = accumulator.replicate_totals[NUISANCE_GROUP]
    tracked_count = accumulator.sums.shape[1] - 2
    pooled_count = len(accumulator.group_indices) - tracked_count
    # Unselected nuisance columns have no record, so they are counted by subtraction.
    nuisance_totals[_COUNT] = (
        pooled_count - true_totals[_COUNT] - true_totals[_INFINITE] - nuisance_totals[_INFINITE]
    )
    _accumulate_moments(accumulator, true_totals, TRUE_GROUP)
    _accumulate_moments(accumulator, nuisance_totals, NUISANCE_GROUP)


@kernel
def _accumulate_moments(accumulator: VariableAccumulator, totals: Floats, group: int) -> None:
    """Add the `MOMENTS` of `totals` to the current method's sums for `group`, and zero `totals`.

    Each component of a sum's expansion receives the rounding error of the previous component.
    """
    sums = accumulator.sums[accumulator.current_indices[1], group]
    addend = accumulator.workspace[0]
    scratch = accumulator.workspace[1]
    totals[_ONE] = 1.0
    totals[_ANY_SELECTED] = 1.0 if totals[_SELECTED] > 0 else 0.0
    gather_values(accumulator.workspace[2], totals, accumulator.moment_indices[0])
    gather_values(scratch, totals, accumulator.moment_indices[1])
    multiply_values(addend, accumulator.workspace[2], scratch)
    for component in range(_EXPANSION_LENGTH):
        _compute_rounding_error(scratch, sums[component], addend)
        add_product(sums[component], 1.0, addend)
        addend, scratch = scratch, addend
    assign_values(totals, 0.0)


@elementwise
def _compute_rounding_error(a: Values, b: Values) -> Values:
    """Return the exact rounding error of `a` + `b`, by Knuth's two-sum."""
    rounded = a + b
    b_part = rounded - a
    return (a - (rounded - b_part)) + (b - b_part)
