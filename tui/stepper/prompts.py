"""The Step tab's pickers and one-line prompts."""

from collections.abc import Callable

from textual.app import App

from stepaway.api.selection import Selection
from stepaway.engine.errors import InputError
from stepaway.engine.families import Family
from stepaway.reports.charts.by_name import TRACE_CHARTS
from stepaway.reports.formats.images import IMAGE_SUFFIXES
from stepaway.teaching.themes import get_theme_response_name, load_themes
from stepaway.tui.data_sources import DataSource
from stepaway.tui.palette import get_palette
from stepaway.tui.stepper.history import render_frame_label
from stepaway.tui.stepper.trace_view import TraceView
from stepaway.tui.stepper.view_state import StepViewState
from stepaway.tui.widgets.dialogs import Picker, Prompt
from stepaway.tui.widgets.export import make_export_prompt, make_report_writers


def make_history_picker(
    app: App[None], view_state: StepViewState, go_to_frame: Callable[[int], None]
) -> Picker[int]:
    """Return a picker of the trace's frames, which passes the selected index to `go_to_frame`."""
    palette = get_palette(app.current_theme)
    trace = view_state.trace
    options = {}
    for frame_index, frame in enumerate(list(trace.frames)):  # a worker may still append frames
        label: str = frame.action
        if frame.action in ("enter", "remove"):
            label = render_frame_label(view_state, frame_index, palette).plain
        options[f"{trace.count_steps_through(frame_index):>3}  {label}"] = frame_index
    return Picker("Go to a step", options, go_to_frame, view_state.frame_index)


def make_blind_theme_picker(
    family: Family, current_theme: str, apply_theme: Callable[[str], None]
) -> Picker[str]:
    """Return a picker of blind mode's themes, each listed with its response for `family`."""
    options = {f"{name}: {get_theme_response_name(name, family)}": name for name in load_themes()}
    return Picker("Names for blind mode", options, apply_theme, current_theme)


def make_find_prompt(trace_view: TraceView) -> Prompt:
    """Return a prompt that filters the candidates, or selects a variable on a data page."""

    def find_variable(text: str) -> None:
        if not trace_view.data_page:
            trace_view.filter_text = text.casefold()
        elif not trace_view.data_view.find_variable(text):
            raise InputError(f'No variable has "{text}" in its name.')

    hint = 'Type part of a name or, if the truth is shown, "true", "proxy" or "noise".'
    return Prompt("Find a variable", hint, "true", find_variable)


def make_trace_export_prompt(
    app: App[None], trace_view: TraceView, view_state: StepViewState, data_source: DataSource
) -> Prompt:
    """Return a prompt that saves the trace as a report or an image, according to the suffix.

    If `trace_view` displays a chart of the data, that chart is the default export.
    """
    trace = view_state.trace.rename_terms(view_state.narrator.term_names)
    selection = Selection(trace, ", ".join(data_source.status_items))
    chart_name = trace_view.data_page if trace_view.data_page in TRACE_CHARTS else None
    column = trace_view.data_view.requested_column
    variable = None if column is None else selection.trace.dataset.get_column_label(column)
    writers = {
        **make_report_writers(lambda _: selection.build_report(is_narrated=True)),
        **dict.fromkeys(
            IMAGE_SUFFIXES, lambda path: selection.plot(path, chart_name, variable=variable)
        ),
    }
    stem = data_source.name.partition(".")[0]
    file_name = f"{stem}-{chart_name}.png" if chart_name else f"{stem}-trace.md"
    return make_export_prompt(app, "Export these steps", file_name, writers)
