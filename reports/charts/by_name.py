"""Build a trace's charts by name, for image files and handouts."""

from stepaway.reports.charts.chart import Chart
from stepaway.reports.charts.data import (
    build_added_variable_charts,
    build_prediction_charts,
    build_time_series_charts,
    choose_default_column,
)
from stepaway.reports.charts.trace import (
    build_errors_chart,
    build_intervals_chart,
    build_path_chart,
)
from stepaway.reports.narration.context import NarrationContext

TRACE_CHARTS = ("errors", "intervals", "path", "data", "predictions", "series")
OVERVIEW_CHARTS = ("errors", "intervals", "data")


def build_trace_charts(
    context: NarrationContext, frame_index: int, name: str, column_index: int | None = None
) -> list[Chart]:
    """Return the panels of the chart called `name`, one of `TRACE_CHARTS`, at `frame_index`.

    "data" and "series" plot the column at `column_index`, or else `choose_default_column`.
    """
    if name in ("data", "series"):
        if column_index is None:
            column_index = choose_default_column(context, frame_index)
        if name == "data":
            return build_added_variable_charts(context, frame_index, column_index)
        return build_time_series_charts(context, frame_index, column_index)
    if name == "predictions":
        return build_prediction_charts(context, frame_index)
    build_chart = {
        "errors": build_errors_chart,
        "intervals": build_intervals_chart,
        "path": build_path_chart,
    }[name]
    return [build_chart(context, frame_index)]
