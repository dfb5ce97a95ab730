"""Apply a selected model to other rows."""

from typing import Any

import numpy as np

from stepaway.datasets.frames import read_frame, to_dataframe
from stepaway.datasets.options import TableOptions
from stepaway.datasets.parsing import ParsedColumn, ParsedTable, parse_table
from stepaway.datasets.preparation import PreparedTable
from stepaway.engine.errors import InputError
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.dataset import Term
from stepaway.engine.trace.frames import Trace


def predict_response(trace: Trace, x: Any, table: PreparedTable | None) -> Floats:
    """Return the final model's predicted mean response for each row of `x`.

    A DataFrame's columns are matched by name, and an array's by order. `table` is the table that
    the model was fitted on, or None for simulated data. A row that lacks a needed value gets NaN.
    """
    dataset = trace.dataset
    final_state = trace.final_state
    frame = to_dataframe(x)
    if trace.has_failed:
        raise InputError("No model could be fitted, so there is none to predict with.")
    names = table.parsed_table.header.names if table else [term.name for term in dataset.terms]
    candidates = [name for name in names if name != dataset.response_name]
    if frame is not x:
        if frame.shape[1] != len(candidates):
            raise InputError(f"x must have {len(candidates):,} columns, not {frame.shape[1]:,}.")
        frame = frame.set_axis(candidates, axis="columns")
    selected = [dataset.terms[index].name for index in final_state.term_indices]
    parsed_table = parse_table(read_frame(frame), _get_options(table, selected))
    slopes = np.zeros(len(dataset.x))
    slopes[final_state.column_indices] = final_state.estimates
    predictions = np.full(len(frame), final_state.intercept)
    for index in final_state.term_indices:
        term = dataset.terms[index]
        column = parsed_table.columns[parsed_table.header.find_column(term.name)]
        effects = _compute_effects(column, term, slopes[dataset.term_by_column == index], table)
        _require_known_values(parsed_table, column, term, effects)
        predictions += effects
    return dataset.family.apply_inverse_link(predictions)


def _get_options(table: PreparedTable | None, selected: list[str]) -> TableOptions:
    """Return the options by which the `selected` columns of the fitted table were read."""
    columns = (
        [column for column in table.parsed_table.columns if column.name in selected]
        if table
        else []
    )
    missing = [
        f"{column.name}={code}" for column in columns for code in column.options.missing_codes
    ]
    numeric = [column.name for column in columns if column.options.has_role("numeric")]
    return TableOptions(None, numeric=numeric, missing=missing)


def _compute_effects(
    column: ParsedColumn, term: Term, slopes: Floats, table: PreparedTable | None
) -> Floats:
    """Return what `term` adds to each row's linear predictor; NaN if a value is not known."""
    is_checkbox = table is not None and term.name in table.checkbox_columns
    if not (term.levels or is_checkbox):
        return np.asarray(column.numbers * slopes[0])
    labels = column.get_labels().reindex(range(len(column.numbers)))
    if not term.levels:
        is_marked = column.is_present & (column.numbers != 0) & (labels != "False").to_numpy()
        return np.asarray(is_marked * slopes[0])
    effect_by_label = dict(zip(term.levels, [0.0, *slopes], strict=True))
    effect_by_folded_label = {label.casefold(): effect for label, effect in effect_by_label.items()}
    codes = table.level_codes.get(term.name, {}) if table else {}
    effects = (
        labels.map(effect_by_label)
        .fillna(labels.str.casefold().map(effect_by_folded_label))
        .to_numpy(float, copy=True)
    )
    for code, label in codes.items():
        effects[column.numbers == code] = effect_by_label.get(label, np.nan)
    return np.asarray(effects)


def _require_known_values(
    table: ParsedTable, column: ParsedColumn, term: Term, effects: Floats
) -> None:
    """Raise `InputError` for the first cell of `column` that is present but has a NaN effect."""
    is_unknown = column.is_present & np.isnan(effects)
    if is_unknown.any():
        expected = "a level that the model was fitted on" if term.levels else "a number"
        raise InputError(f"{table.describe_cell(column, is_unknown.argmax())} is not {expected}.")
