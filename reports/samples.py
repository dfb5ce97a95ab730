"""Extract the training and holdout rows that a trace's charts and tables display."""

from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.frames import ModelState
from stepaway.reports.narration.context import NarrationContext


def get_sample_data(
    context: NarrationContext, state: ModelState, column_indices: list[int]
) -> dict[str, tuple[Floats, Floats]]:
    """Return x, of shape (len(column_indices), rows), and y for each sample.

    The key "fitted" holds the rows that `state` was fitted to: after a split-sample refit, the
    second half. The key "fresh" holds the holdout, and is present only if `context.shows_truth`.
    """
    dataset = context.trace.dataset
    row_order = dataset.get_row_order(context.trace.method)
    if state.first_half_estimates is None:
        row_indices = row_order[: state.row_count]
    else:
        row_indices = row_order[-state.row_count :]
    samples = {"fitted": (dataset.x[column_indices][:, row_indices], dataset.y[row_indices])}
    if context.shows_truth and dataset.replicate_data:
        samples["fresh"] = (
            dataset.get_holdout_columns(column_indices),
            dataset.replicate_data.holdout.response.y,
        )
    return samples
