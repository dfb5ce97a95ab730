"""Choosing the data source, and passing it on to a batch, an audit or an export."""

from dataclasses import replace

from stepaway.tui.data_sources import GeneratedSource, UserTableSource, load_default_source
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.stepper.modes.blind import BlindMode
from stepaway.tui.stepper.modes.comparison import ComparisonMode
from stepaway.tui.stepper.modes.manual import ManualMode
from stepaway.tui.stepper.modes.stepping import SteppingMode
from stepaway.tui.tab import RunAsBatch
lazy from stepaway.tui.stepper.form import SettingsForm
lazy from stepaway.tui.stepper.prompts import make_trace_export_prompt
lazy from stepaway.tui.stepper.table_form import TableForm

_USER_TABLE_ACTIONS = ("run_audit", "toggle_decoys", "open_generated_data")


class SourceMode(Mode):
    """Switches between generated data and a user's table, and changes replicate and settings."""

    def __init__(
        self,
        host: ModeHost,
        stepping: SteppingMode,
        manual: ManualMode,
        blind: BlindMode,
        comparison: ComparisonMode,
    ) -> None:
        super().__init__(host)
        self._stepping = stepping
        self._manual = manual
        self._blind = blind
        self._comparison = comparison
        self.last_generated_source: GeneratedSource | None = None

    def allows_action(self, action: str) -> bool:
        if isinstance(self._host.data_source, UserTableSource):
            return action != "run_batch"
        return action not in _USER_TABLE_ACTIONS

    def handle_clicker(self, direction: int) -> bool:
        """Continue past either end of the trace into the adjacent replicate."""
        data_source = self._host.data_source
        is_blind = self._blind.is_active
        if direction > 0 and self._stepping.is_at_end:
            self._host.open_source(data_source.replace_index(data_source.index + 1), blind=is_blind)
            return True
        if direction < 0 and self._stepping.is_at_start and data_source.index > 0 and not is_blind:
            self._host.open_source(data_source.replace_index(data_source.index - 1), at_end=True)
            return True
        return False

    def action_open_next_replicate(self) -> None:
        self._open_replicate(self._host.data_source.index + 1)

    def action_open_previous_replicate(self) -> None:
        self._open_replicate(max(self._host.data_source.index - 1, 0))

    def action_open_generated_data(self) -> None:
        self._host.open_source(self.last_generated_source or load_default_source())

    def action_open_table(self) -> None:
        self._trace_view.app.push_screen(TableForm(self._host.open_source))

    def action_toggle_decoys(self) -> None:
        data_source = self._host.data_source
        if isinstance(data_source, UserTableSource):
            self._host.open_source(replace(data_source, has_decoys=not data_source.has_decoys))

    def action_edit_settings(self) -> None:
        self._stepping.pause_playback()
        data_source = self._host.data_source
        if self._blind.is_active and isinstance(data_source, GeneratedSource):
            data_source = replace(data_source, theme=self._blind.theme)
        self._trace_view.app.push_screen(SettingsForm(data_source, self._host.open_source))

    def action_run_batch(self) -> None:
        message = RunAsBatch(self._host.data_source, self._comparison.reference_method)
        self._host.post_message(message)

    def action_run_audit(self) -> None:
        """Request a batch, which the Batches tab runs as an audit for a user's table."""
        self.action_run_batch()

    def action_export_trace(self) -> None:
        view = self._trace_view
        view_state = view.view_state
        if view_state and view_state.trace.stop_reason:
            prompt = make_trace_export_prompt(view.app, view, view_state, self._host.data_source)
            view.app.push_screen(prompt)

    def _open_replicate(self, index: int) -> None:
        """Open replicate `index`: at its verdict if a search's verdict is displayed now."""
        self._host.open_source(
            self._host.data_source.replace_index(index),
            at_end=self._stepping.is_at_end and not self._manual.is_active,
            blind=self._blind.is_active,
        )
