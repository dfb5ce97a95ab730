"""Pivot labelled values into a table."""

from collections.abc import Sequence

from stepaway.engine.study import Study
from stepaway.reports.document import Table
from stepaway.reports.numbers import MISSING_TEXT, format_setting
from stepaway.scenarios.schema import TableLayout

type PivotEntry = tuple[tuple[str, ...], str]  # the value of each key, and the cell's text

# The values of these keys are clear as column headers without the key's name.
_UNPREFIXED_KEYS = ("metric", "method", "variable", "process", "response")


def format_axis_values(study: Study, cell_index: int) -> list[str]:
    """Return the cell's value on each data axis, or a dash where the setting has no effect."""
    data = study.cells[cell_index]
    return [
        format_setting(getattr(data, axis)) if data.uses_setting(axis) else MISSING_TEXT
        for axis in study.data_axes
    ]


def build_pivot_table(
    layout: TableLayout, keys: Sequence[str], entries: Sequence[PivotEntry]
) -> list[Table]:
    """Return a list with the table of `entries`, or [] if there are none.

    `keys` names the key values of each entry. The values of `layout.columns`, by default the
    metrics, become the columns. The other keys label the rows, if they vary or are "variable".
    """
    if not entries:
        return []
    values_by_key = {
        key: dict.fromkeys(key_values[i] for key_values, _ in entries) for i, key in enumerate(keys)
    }
    # `layout.columns` is absent from `keys` if that grid axis was overridden with one value.
    if layout.columns in keys:
        column_key = layout.columns
    elif "method" in keys and all(len(values_by_key[key]) == 1 for key in keys if key != "metric"):
        column_key = "method"  # a single row is easier to read as a column
    else:
        column_key = "metric"
    row_keys = [
        key
        for key in keys
        if key != column_key and (len(values_by_key[key]) > 1 or key == "variable")
    ]
    if not row_keys:
        row_keys = ["method" if column_key == "metric" else "metric"]
    row_key_indices = [keys.index(key) for key in row_keys]
    column_key_index = keys.index(column_key)
    texts_by_row: dict[tuple[str, ...], dict[str, str]] = {}
    for key_values, text in entries:
        labels = tuple([key_values[i] for i in row_key_indices])
        texts_by_row.setdefault(labels, {})[key_values[column_key_index]] = text
    column_values = list(values_by_key[column_key])
    rows = []
    previous_labels = ("",) * len(row_keys)
    for labels, texts in texts_by_row.items():
        # A label is blank if it and all labels to its left repeat the previous row's.
        label_cells = [
            label if labels[: i + 1] != previous_labels[: i + 1] else ""
            for i, label in enumerate(labels)
        ]
        rows.append([*label_cells, *(texts.get(value, MISSING_TEXT) for value in column_values)])
        previous_labels = labels
    prefix = "" if column_key in _UNPREFIXED_KEYS else f"{column_key} "
    headers = ["" if key == "metric" else key.replace("_variables", "") for key in row_keys]
    headers += [prefix + value for value in column_values]
    return [Table(layout.title, headers, rows, len(row_keys))]
