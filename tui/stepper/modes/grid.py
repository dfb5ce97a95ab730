"""Grid mode, in which a grid of many replicates replaces the trace views."""

from textual.widget import Widget

from stepaway.engine.aggregation.retained import MAX_RETAINED_REPLICATES
from stepaway.reports.numbers import describe_method
from stepaway.scenarios.schema import Scenario
from stepaway.tui.background import TaskQueue
from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.stepper.modes.base import Mode, ModeHost
from stepaway.tui.stepper.modes.comparison import ComparisonMode
from stepaway.tui.stepper.modes.stepping import SteppingMode
from stepaway.tui.stepper.replicate_grid import ReplicateGridView
from stepaway.tui.widgets.box import Column
lazy from stepaway.tui.in_memory_batches import InMemoryBatch

_ENABLED_WHILE_ACTIVE = ("advance_clicker", "toggle_grid", "run_batch", "edit_settings")


class ReplicateGridPage(Column):
    """A container for the grid view and its batch, both of which are created on first use."""

    def __init__(self, task_queue: TaskQueue) -> None:
        super().__init__()
        self.display = False
        self.grid_view: ReplicateGridView | None = None
        self.grid_batch: InMemoryBatch | None = None
        self._task_queue = task_queue

    async def load_scenario_grid(self, scenario: Scenario) -> None:
        """Run `scenario` and show its replicates. If its study is unchanged, keep the grid."""
        if self.grid_view is None:
            self.grid_view = ReplicateGridView()
            await self.mount(self.grid_view)
        if self.grid_batch is None or self.grid_batch.job.scenario.study != scenario.study:
            batch = InMemoryBatch(scenario)
            self.grid_batch = batch
            self.grid_view.start_playback(lambda: batch.job.latest_run.results)
        if self.grid_batch.state != "done":
            self._task_queue.add_task(self.grid_batch)

    def on_hide(self) -> None:
        if self.grid_view:
            self.grid_view.set_playing(False)
        if self.grid_batch and self.grid_batch.is_active:
            self._task_queue.stop_task(self.grid_batch, "cancelled")


class GridMode(Mode):
    """Displays `page` instead of `trace_container`, the parent of the trace views."""

    def __init__(
        self,
        host: ModeHost,
        stepping: SteppingMode,
        comparison: ComparisonMode,
        trace_container: Widget,
        task_queue: TaskQueue,
    ) -> None:
        super().__init__(host)
        self._stepping = stepping
        self._comparison = comparison
        self._trace_container = trace_container
        self.page = ReplicateGridPage(task_queue)

    @property
    def is_active(self) -> bool:
        return self.page.display

    @property
    def displayed_view(self) -> ReplicateGridView | None:
        """The grid view while the mode is active, and None otherwise."""
        return self.page.grid_view if self.is_active else None

    def allows_action(self, action: str) -> bool:
        if self.is_active:
            return action in _ENABLED_WHILE_ACTIVE
        if action == "toggle_grid":
            data_source = self._host.data_source
            is_generated = isinstance(data_source, GeneratedSource)
            return is_generated and data_source.method.kind.selects_terms
        return True

    def get_hint(self) -> str:
        if self.is_active:
            return "↑ chooses a replicate, and enter opens it. esc goes back to the steps."
        return ""

    def handle_clicker(self, direction: int) -> bool:
        grid_view = self.displayed_view
        if grid_view is None:
            return False
        if direction < 0 or grid_view.is_complete:
            self.hide_grid()
        else:
            grid_view.action_add_all_rows()
        return True

    @property
    def can_cancel(self) -> bool:
        return self.is_active

    def cancel_activity(self) -> None:
        self.hide_grid()

    async def action_toggle_grid(self) -> None:
        data_source = self._host.data_source
        if isinstance(data_source, GeneratedSource) and not self.is_active:
            self._stepping.pause_playback()
            scenario = data_source.to_batch_scenario(MAX_RETAINED_REPLICATES)
            await self.page.load_scenario_grid(scenario)
        self._set_active(not self.is_active)

    def hide_grid(self) -> None:
        """Return to the trace views, if the grid is displayed."""
        if self.is_active:
            self._set_active(False)

    def open_replicate(self, replicate_index: int) -> None:
        """Leave the grid, and show the verdict of the replicate at `replicate_index`."""
        data_source = self._host.data_source.replace_index(replicate_index)
        self._host.open_source(
            data_source, at_end=True, note="Press w to go back to the replicates."
        )

    def _set_active(self, is_active: bool) -> None:
        self.page.display = is_active
        self._trace_container.display = not is_active
        note = ""
        if is_active and self._comparison.is_active:
            description = describe_method(self._host.data_source.method)
            note = f"These replicates use the method on the right: {description}."
        self._host.show_note(note)
        self._host.restore_focus()
