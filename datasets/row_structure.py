"""How a table's rows depend on each other: what the checks assume, and what is only suspected."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stepaway.datasets.candidates import is_date
from stepaway.datasets.cells import RawTable
from stepaway.datasets.identifiers import is_named_identifier
from stepaway.datasets.options import TableOptions
from stepaway.datasets.parsing import ParsedColumn
from stepaway.datasets.preparation import PreparedTable, prepare_table
from stepaway.datasets.spelling import is_same_name
from stepaway.datasets.times import rank_times
from stepaway.engine.audit.clustering import Partition, has_similar_rows, is_clustering
from stepaway.engine.audit.drift import has_drift
from stepaway.engine.audit.ranks import compute_standardised_ranks, sample_columns
from stepaway.engine.audit.segmentation import detect_segments
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Ints
from stepaway.engine.sampling.row_structure import (
    GroupedRows,
    IndependentRows,
    RowStructure,
    TimeOrderedRows,
)


@dataclass(frozen=True)
class StructuredTable(PreparedTable):
    """A prepared table, with the dependence between its rows."""

    structure: RowStructure  # that every check assumes

    @cached_property
    def suspected_structure(self) -> RowStructure | None:
        """Groups or a time order that the data suggest, though no option or column gives one."""
        if self.structure.kind != "independent":
            return None
        values, term_names = sample_columns(self.dataset)
        ranks = compute_standardised_ranks(values)
        row_indices = np.arange(len(self.dataset.y))
        options = self.parsed_table.options
        if options.time is None and has_drift(self.dataset, values, ranks, row_indices):
            segments = detect_segments(ranks) if options.group is None else None
            return TimeOrderedRows(row_indices) if segments is None else GroupedRows(segments)
        partitions = list(_list_partitions(self)) if options.group is None else []
        partitions = [
            partition
            for partition in partitions
            if is_clustering(partition, ranks, term_names, len(partitions))
        ]
        if not partitions:
            return None
        strongest = max(
            partitions, key=lambda partition: partition.compare_groups(ranks, False)[0].sum()
        )
        return GroupedRows(strongest.labels, strongest.column_name)


def prepare_structured_table(raw: RawTable, options: TableOptions) -> StructuredTable:
    """Return a table that is ready for selection. Its folds and halves respect its structure."""
    table = prepare_table(raw, options)
    time_order = _find_time_order(table)
    is_user_specified = options.time is not None and options.group is not None
    independent = IndependentRows(
        np.arange(len(table.dataset.y)), is_user_specified=is_user_specified
    )
    structure = (
        _find_groups(table, time_order.unit_indices if time_order else None)
        or time_order
        or independent
    )
    dataset = replace(
        table.dataset,
        row_order=structure.compute_fold_order(),
        has_independent_rows=structure.kind == "independent",
    )
    return StructuredTable(**vars(replace(table, dataset=dataset)), structure=structure)


def _find_time_order(table: PreparedTable) -> TimeOrderedRows | None:
    """Return the order that `--time` gives, or that of a date column along which the data drift."""
    parsed_table = table.parsed_table
    if time_columns := parsed_table.get_columns("time"):
        column = time_columns[0]
        times = rank_times(parsed_table, column, table.is_complete_row)
        return TimeOrderedRows(times, column.name, is_user_specified=True)
    if is_same_name(parsed_table.options.time, "rows"):
        return TimeOrderedRows(np.arange(len(table.dataset.y)), is_user_specified=True)
    if parsed_table.options.time is not None:
        return None
    for column in filter(is_date, parsed_table.columns):
        try:
            times = rank_times(parsed_table, column, table.is_complete_row)
        except InputError:
            continue
        values, _ = sample_columns(table.dataset)
        ranks = compute_standardised_ranks(values)
        if has_drift(table.dataset, values, ranks, np.argsort(times, kind="stable")):
            return TimeOrderedRows(times, column.name)
    return None


def _find_groups(table: PreparedTable, periods: Ints | None) -> GroupedRows | None:
    """Return the groups that `--group` gives, or those of an identifier with similar rows."""
    if group_columns := table.parsed_table.get_columns("group"):
        column = group_columns[0]
        if (labels := _get_group_labels(table, column)) is None:
            row_index = (table.is_complete_row & ~column.is_present).argmax()
            cell = table.parsed_table.describe_cell(column, row_index)
            raise InputError(f"{cell} is blank, but every row needs a group.")
        if labels.max() == 0:
            raise InputError(f'"{column.name}" puts every row in one group.')
        return GroupedRows(labels, column.name, True, periods)
    if table.parsed_table.options.group is not None:
        return None
    groupings = []
    for column in table.parsed_table.columns:
        exclusion = table.exclusions.get(column.name)
        if exclusion and (exclusion.kind == "identifier" or is_named_identifier(column)):
            labels = _get_group_labels(table, column)
            if labels is not None and has_similar_rows(labels, table.dataset):
                groupings.append(GroupedRows(labels, column.name, False, periods))
    # The coarsest grouping is used: pupils within a school are not independent, but schools are.
    return min(groupings, key=lambda grouping: grouping.unit_count, default=None)


def _list_partitions(table: PreparedTable) -> Iterator[Partition]:
    """Yield the groups of each column of labels or whole numbers that has any."""
    categories = {term.name for term in table.dataset.terms if term.levels}
    for column in table.parsed_table.columns:
        is_numeric = column.name not in categories and not column.is_non_numeric.any()
        if column.name == table.dataset.response_name or (
            is_numeric and not column.is_integer_valued
        ):
            continue
        labels = _get_group_labels(table, column)
        if labels is not None and 2 * (labels.max() + 1) <= len(labels):
            yield Partition(column.name, labels, is_numeric)


def _get_group_labels(table: PreparedTable, column: ParsedColumn) -> Ints | None:
    """Return each complete row's group, from 0; or None if some row has none."""
    indices = column.value_indices[table.is_complete_row]
    return None if indices.min() < 0 else np.unique(indices, return_inverse=True)[1]
