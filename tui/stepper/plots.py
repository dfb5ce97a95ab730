"""The plots of a trace view: errors, coefficient paths and a variable's slopes."""

from dataclasses import replace

from textual.reactive import var

from stepaway.reports.charts.by_name import build_trace_charts
from stepaway.reports.charts.trace import build_errors_chart, build_path_chart
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.chart import ChartPair, ChartView


class StepPlot(ChartView):
    """A chart that subclasses rebuild whenever `view_state` changes."""

    view_state: var[StepViewState | None] = var(None, init=False)


class ErrorPlot(StepPlot):
    """The training and holdout errors of the frames up to the current one."""

    y_span_override: var[tuple[float, float] | None] = var(None, init=False)

    @property
    def default_y_span(self) -> tuple[float, float] | None:
        """The y limits that apply while `y_span_override` is None."""
        return build_errors_chart(self.view_state.narrator, 0).y_limits if self.view_state else None

    def watch_y_span_override(self) -> None:
        self.watch_view_state(self.view_state)

    def watch_view_state(self, view_state: StepViewState | None) -> None:
        if view_state:
            chart = build_errors_chart(view_state.narrator, view_state.frame_index)
            self.show_chart(replace(chart, y_limits=self.y_span_override or chart.y_limits))


class PathPlot(StepPlot):
    """The coefficient paths. It replaces the candidate panel for methods that select no terms."""

    def watch_view_state(self, view_state: StepViewState | None) -> None:
        if view_state and not view_state.trace.method.kind.selects_terms:
            self.show_chart(build_path_chart(view_state.narrator, view_state.frame_index))


class SlopePlots(ChartPair):
    """The slopes of the latest variable. They are displayed, and built, only on large screens."""

    view_state: var[StepViewState | None] = var(None, init=False)
    _plotted_state: StepViewState | None = None

    def on_show(self) -> None:
        self.watch_view_state(self.view_state)

    def watch_view_state(self, view_state: StepViewState | None) -> None:
        if view_state and view_state is not self._plotted_state and self.display:
            self._plotted_state = view_state
            charts = build_trace_charts(view_state.narrator, view_state.frame_index, "data")
            self.show_charts(charts)
