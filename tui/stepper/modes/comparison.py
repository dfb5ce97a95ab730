"""Comparison mode, in which a second view runs a fixed method on the main view's data."""

from textual.widget import Widget

from stepaway.engine.errors import InputError
from stepaway.engine.methods import Method
from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.stepper.comparison_labels import label_differences
from stepaway.tui.stepper.derived_sources import replace_method, step_nuisance_count
from stepaway.tui.stepper.live_trace_view import LiveTraceView
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.stepper.modes.stepping import SteppingMode
from stepaway.tui.tab import Hint

_DISABLED_WHILE_ACTIVE = ("toggle_blind_mode", "pick_theme", "toggle_manual_mode", "show_data")


class ComparisonMode(Mode):
    """Shows `reference_method` in `reference_view`, to the left of the main view."""

    def __init__(self, host: ModeHost, stepping: SteppingMode) -> None:
        super().__init__(host)
        self._stepping = stepping
        self.reference_method: Method | None = None  # None while the mode is inactive
        self.reference_view = LiveTraceView(has_all_panels=False)
        self.reference_view.display = False

    @property
    def is_active(self) -> bool:
        return self.reference_method is not None

    def allows_action(self, action: str) -> bool:
        if action == "change_nuisance_count":
            data_source = self._host.data_source
            is_generated = isinstance(data_source, GeneratedSource)
            return is_generated and not data_source.method.kind.uses_true_model
        return not (self.is_active and action in _DISABLED_WHILE_ACTIVE)

    def get_hint(self) -> str:
        if self.is_active:
            return "e changes the method on the right, and p ends the comparison."
        return ""

    @property
    def can_cancel(self) -> bool:
        return self.is_active

    def cancel_activity(self) -> None:
        self.end_comparison()

    async def action_toggle_comparison(self) -> None:
        if self.is_active:
            self.end_comparison()
        else:
            await self._start_comparison()

    def action_change_nuisance_count(self, direction: int) -> None:
        """Offer the main view's method fewer (`direction` -1) or more (1) nuisance candidates."""
        data_source = self._host.data_source
        assert isinstance(data_source, GeneratedSource)
        try:
            changed_source = step_nuisance_count(data_source, direction)
            self._host.open_source(changed_source, at_end=self._stepping.is_at_end)
        except InputError as error:
            self._host.post_message(Hint(str(error)))

    async def mount_view(self) -> None:
        """Mount `reference_view` if needed. This is too slow for a key, so it is done ahead."""
        container = self._trace_view.parent
        if self.reference_view.parent is None and isinstance(container, Widget):
            await container.mount(self.reference_view, before=self._trace_view)

    async def _start_comparison(self) -> None:
        data_source = self._host.data_source
        await self.mount_view()
        self.reference_method = data_source.method
        self.reference_view.display = True
        self._trace_view.filter_text = ""
        self._trace_view.set_paired(True)
        self.reference_view.copy_trace(self._trace_view)
        self._host.note = (
            "Press e to change the method on the right, then b to run both as a batch."
        )
        self._host.show_note(self._host.note)
        self._host.restore_focus()

    def end_comparison(self) -> None:
        """Hide the reference view and the note, and give the main view the full width."""
        self.reference_method = None
        self.reference_view.display = False
        self.sync_error_axes()
        self._update_labels()
        self._trace_view.set_paired(False)
        self.reference_view.stop_tracing()
        self._host.note = ""
        self._host.show_note("")
        self._host.restore_focus()

    def sync_data_source(self) -> None:
        """Give the reference view the main view's data and frame index.

        If the reference method cannot run on those data, end the mode and put the reason in the
        tab's note.
        """
        if self.reference_method is None:
            return
        self._update_labels()
        view = self.reference_view
        data_source = self._host.data_source
        frame_index = self._trace_view.requested_index
        has_same_data = (
            view.data_source and view.data_source.data_identity == data_source.data_identity
        )
        if has_same_data and (view.is_tracing or view.is_trace_complete):
            view.go_to_frame(frame_index)
            return
        try:
            view.open_source(replace_method(data_source, self.reference_method), frame_index)
        except InputError as error:
            self.end_comparison()
            self._host.note = f"The comparison has ended, because {error}"

    def _update_labels(self) -> None:
        """Label each view by the settings in which the two methods differ, if there are any."""
        data_source = self._host.data_source
        labels = None
        if self.reference_method:
            is_nuisance_all_noise = (
                isinstance(data_source, GeneratedSource)
                and data_source.data_settings.is_nuisance_all_noise
            )
            labels = label_differences(
                self.reference_method, data_source.method, data_source.family, is_nuisance_all_noise
            )
        reference_label, changed_label = labels or ("", "")
        self.reference_view.comparison_label = reference_label
        self._trace_view.comparison_label = changed_label

    def sync_error_axes(self) -> None:
        """Give both error plots the same y limits while the mode is active, or reset them."""
        plots = self.reference_view.error_plot, self._trace_view.error_plot
        shared_span = None
        if self.is_active and (spans := [span for plot in plots if (span := plot.default_y_span)]):
            shared_span = min(map(min, spans)), max(map(max, spans))
        for plot in plots:
            plot.y_span_override = shared_span
