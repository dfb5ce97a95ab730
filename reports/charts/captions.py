"""Write the captions of the views of a trace's data."""

from stepaway.engine.trace.dataset import TermRole
from stepaway.reports.charts.data import get_adjustment_columns
from stepaway.reports.narration.context import NarrationContext
from stepaway.reports.numbers import format_count, format_number


def build_caption(
    context: NarrationContext, frame_index: int, view_name: str, column_index: int
) -> str:
    """Return the caption of the view "data", "predictions", "series" or "rows".

    Any other `view_name` gives the caption of the equation. `column_index` is the plotted column.
    """
    dataset = context.trace.dataset
    if view_name == "data":
        return _build_added_variable_caption(context, frame_index, column_index)
    if view_name == "predictions":
        text = "Each dot is a row. The nearer it is to the line, the better it is predicted."
        if dataset.family.is_binary:
            text += " The 0s and 1s are jittered so that they do not overlap."
    elif view_name == "series":
        text = f"The rows are in time order, and {context.get_column_label(column_index)} is below."
        if context.shows_truth:
            text += " The holdout rows follow the dotted line."
    elif view_name == "rows":
        columns = format_count(len(dataset.x), "column")
        text = f"These are the training rows. The model has {columns} to choose from."
    else:
        text = "The model predicts by this equation."
        if context.shows_truth:
            text += " The true model, below it, made the data."
    return text


def _build_added_variable_caption(
    context: NarrationContext, frame_index: int, column_index: int
) -> str:
    dataset = context.trace.dataset
    state = context.trace.frames[frame_index].state
    column_label = context.get_column_label(column_index)
    text = f"Each dot is a row: {context.response_name} against {column_label}"
    if adjustment_count := len(get_adjustment_columns(context, state, column_index)):
        text += f", adjusted for the model's {format_count(adjustment_count, 'other variable')}"
    if not context.shows_truth:
        return f"{text}."
    term_index = int(dataset.term_by_column[column_index])
    if context.get_truth(term_index) == TermRole.TRUE:
        effect = format_number(dataset.true_coefficients[column_index])
        return f"{text}. It is a true variable, with an effect of {effect}."
    return f"{text}. It is {context.describe_truth(term_index, state)}, with no effect of its own."
