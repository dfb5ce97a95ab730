"""Display a trace's training rows and its model equation."""

import numpy as np

from stepaway.engine.numerics.kernel import Floats
from stepaway.reports.document import Block, Heading, Table
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.numbers import format_number
from stepaway.reports.samples import get_sample_data

_MAX_ROWS = 100
_MAX_EQUATION_TERMS = 60


def build_rows_table(
    context: NarrationContext, frame_index: int, column_indices: list[int]
) -> Table:
    """Return the first training rows, with the response, the prediction and `column_indices`."""
    state = context.trace.frames[frame_index].state
    family = context.trace.dataset.family
    x, y = get_sample_data(context, state, [*column_indices, *state.column_indices.tolist()])[
        "fitted"
    ]
    y = y[:_MAX_ROWS]
    displayed_x = x[: len(column_indices), :_MAX_ROWS]
    model_x = x[len(column_indices) :, :_MAX_ROWS]
    predicted = family.apply_inverse_link(state.intercept + state.estimates @ model_x)
    columns = map(_format_column, (y, predicted, *displayed_x))
    rows = [[str(i), *cells] for i, cells in enumerate(zip(*columns, strict=True), 1)]
    title = ""
    if len(y) < state.row_count:
        title = f"The first {len(y)} of {state.row_count:,} training rows"
    column_labels = map(context.get_column_label, column_indices)
    return Table(title, ["row", context.response_name, "predicted", *column_labels], rows)


def choose_decimal_places(values: Floats) -> int:
    """Return the decimals that give the standard deviation three digits; 0 for whole numbers."""
    scale = np.nan_to_num(values.std()) or np.nan_to_num(abs(values).max())
    if not scale or (values == values.round()).all():
        return 0
    return max(2 - int(np.floor(np.log10(scale))), 0)


def _format_column(values: Floats) -> list[str]:
    decimal_places = choose_decimal_places(values)
    if decimal_places < 7:
        return [f"{value:z.{decimal_places}f}" for value in values.tolist()]
    return [format_number(value) for value in values.tolist()]


def build_equation_blocks(context: NarrationContext, frame_index: int) -> list[Block]:
    """Return the model's equation at `frame_index`, and the true one if `context.shows_truth`."""
    state = context.trace.frames[frame_index].state
    dataset = context.trace.dataset
    intercept_text = format_number(state.intercept) if dataset.family.has_intercept else ""
    blocks: list[Block] = [
        Heading("The model"),
        _format_equation(context, intercept_text, state.column_indices.tolist(), state.estimates),
    ]
    if context.shows_truth:
        true_indices = dataset.true_coefficients.nonzero()[0]
        coefficients = dataset.true_coefficients[true_indices]
        equation = _format_equation(context, "", true_indices.tolist(), coefficients)
        blocks += [
            Heading("The true model"),
            f"{equation} + {dataset.family.labels.equation_remainder}",
        ]
    return blocks


def _format_equation(
    context: NarrationContext, intercept_text: str, column_indices: list[int], coefficients: Floats
) -> str:
    """Return text such as "y = 1.20 + 0.500 × x1", with up to `_MAX_EQUATION_TERMS` terms."""
    pairs = list(zip(column_indices, coefficients.tolist(), strict=True))
    parts = [intercept_text]
    for column_index, coefficient in pairs[:_MAX_EQUATION_TERMS]:
        sign = "−" if coefficient < 0 else "+"
        part = (
            f"{sign} {format_number(abs(coefficient))} × {context.get_column_label(column_index)}"
        )
        parts.append(part.replace(" ", "\xa0"))  # no-break spaces keep a term on one line
    if len(pairs) > _MAX_EQUATION_TERMS:
        parts.append(f"+ {len(pairs) - _MAX_EQUATION_TERMS:,} more")
    left_side = context.trace.dataset.family.labels.predictor_template.format(context.response_name)
    right_side = " ".join(parts).strip().removeprefix("+").strip() or "0"
    return f"{left_side} = {right_side}"
