"""Define the columns of the files that `--rows` and `--estimates` write.

Rows are buffered as records: rows of doubles that start with the indices of the replicate, the
cell and the method.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
lazy import pyarrow

from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS, list_outcome_fields
from stepaway.engine.evaluate.variable_accumulator import RECORD_FIELDS
from stepaway.engine.fitting.codes import STOP_REASONS
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.settings import Settings
from stepaway.engine.study import Study
from stepaway.engine.text import escape_spreadsheet_cell, format_csv_boolean

INDEX_FIELD_COUNT = 3  # the replicate, the cell and the method
_INTEGER_FIELDS = (
    *("failed", "steps", "screened", "selected", "true_selected", "significant", "covered"),
    *("true_variables", "coefficients", "true_coefficients", "covered_true", "covered_submodel"),
    *("probable", "probable_nuisance", "infinite"),
)


class RowLayout(ABC):
    """Converts a chunk's results to records, and records to a labelled Arrow table."""

    fields: ClassVar[tuple[str, ...]]  # of a record, after the three indices

    def __init__(self, study: Study, is_parquet: bool) -> None:
        self.study = study
        self._is_parquet = is_parquet
        self._escape_text: Callable[[str], str] = str if is_parquet else escape_spreadsheet_cell

    @abstractmethod
    def build_records(
        self, cell_index: int, start_index: int, outcomes: Any, coefficient_records: Any
    ) -> Floats:
        """Return the records of one cell's chunk, whose first replicate is `start_index`.

        `outcomes` and `coefficient_records` are those of its `CellChunkResult`.
        """

    @abstractmethod
    def _build_value_columns(self, cell_indices: Any, values: dict[str, Floats]) -> dict[str, Any]:
        """Return the Arrow columns that follow "method", from the records' `values` by field."""

    def build_table(self, records: Floats) -> Any:
        """Return `records` as an Arrow table, with each cell's axis values and method labels."""
        indices = records[:, :INDEX_FIELD_COUNT].T.astype(np.int64)
        replicate_indices, cell_indices, method_indices = indices
        key_columns = {"replicate": replicate_indices, "cell": cell_indices}
        for axis in self.study.data_axes:
            settings = [self._format_setting(getattr(data, axis)) for data in self.study.cells]
            key_columns[axis] = pyarrow.array(settings).take(cell_indices)
        method_labels = pyarrow.array(map(self._escape_text, self.study.method_labels))
        key_columns["method"] = method_labels.take(method_indices)
        values = dict(zip(self.fields, records[:, INDEX_FIELD_COUNT:].T, strict=True))
        value_columns = self._build_value_columns(cell_indices, values)
        # An axis may have an outcome's name, such as r_squared.
        key_columns = {
            f"data.{name}" if name in value_columns else name: column
            for name, column in key_columns.items()
        }
        return pyarrow.table(key_columns | value_columns)

    def _format_setting(self, value: Any) -> Any:
        if isinstance(value, Settings):
            return self._escape_text(str(value))
        if isinstance(value, bool) and not self._is_parquet:
            return format_csv_boolean(value)
        return value


def _build_numeric_column(name: str, values: Floats) -> Any:
    """Return an Arrow column with null for NaN, of integers if `name` is in `_INTEGER_FIELDS`."""
    column = pyarrow.array(values, mask=np.isnan(values))
    return column.cast("int64") if name in _INTEGER_FIELDS else column


class OutcomeLayout(RowLayout):
    """`--rows` has a row of outcomes for each replicate, cell and method."""

    fields = OUTCOME_FIELDS

    def build_records(
        self, cell_index: int, start_index: int, outcomes: Any, coefficient_records: Any
    ) -> Floats:
        replicate_offsets, method_indices = np.indices(outcomes.shape[:2]).reshape(2, -1)
        cell_indices = np.full_like(method_indices, cell_index)
        index_columns = [start_index + replicate_offsets, cell_indices, method_indices]
        return np.column_stack([*index_columns, outcomes.reshape(-1, len(OUTCOME_FIELDS))])

    def _build_value_columns(self, cell_indices: Any, values: dict[str, Floats]) -> dict[str, Any]:
        names = list_outcome_fields({data.response for data in self.study.cells})
        columns = {name: _build_numeric_column(name, values[name]) for name in names}
        stop_codes = values["stop_reason"].astype(np.int64)
        columns["stop_reason"] = pyarrow.array(STOP_REASONS).take(stop_codes)
        return columns


class CoefficientLayout(RowLayout):
    """`--estimates` has a row for each selected or true column of a replicate, cell and method."""

    fields = RECORD_FIELDS[2:]

    def build_records(
        self, cell_index: int, start_index: int, outcomes: Any, coefficient_records: Any
    ) -> Floats:
        order = np.lexsort(coefficient_records.T[2::-1])  # by replicate, method and column
        return np.asarray(np.insert(coefficient_records[order], 1, cell_index, axis=1))

    @cached_property
    def _names_and_offsets(self) -> tuple[Any, Any]:
        """The column labels of all cells in one Arrow array, and each cell's offset into it."""
        names: list[str] = []
        offsets = []
        offset_by_key: dict[object, int] = {}  # cells with equal keys have the same labels
        for data in self.study.cells:
            table = data.get_document_value("table") if data.uses_setting("table") else None
            key = data.candidates, data.effect.by_name, str(table)
            if key not in offset_by_key:
                offset_by_key[key] = len(names)
                names += map(self._escape_text, data.list_column_labels())
            offsets.append(offset_by_key[key])
        return pyarrow.array(names), np.array(offsets)

    def _build_value_columns(self, cell_indices: Any, values: dict[str, Floats]) -> dict[str, Any]:
        names, offsets = self._names_and_offsets
        variables = names.take(offsets[cell_indices] + values.pop("column").astype(np.int64))
        return {"variable": variables} | {
            name: _build_numeric_column(name, field_values) for name, field_values in values.items()
        }
