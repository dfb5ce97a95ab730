"""The app: its three tabs, the global keys, and an orderly shutdown."""

import asyncio
import gc
import os
import sys
import time
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import ClassVar

from rich.segment import Segment
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.dom import DOMNode
from textual.events import Key
from textual.filter import LineFilter
from textual.screen import Screen
lazy from rich.console import Console

from stepaway.engine.threads import DaemonExecutor
from stepaway.scenarios.loading import list_scenarios
from stepaway.tui.background import TaskQueue
from stepaway.tui.data_sources import DataSource, GeneratedSource, load_default_source
from stepaway.tui.footer import KeyFooter
from stepaway.tui.glyphs import to_ascii
from stepaway.tui.help import CommandProvider, make_help_screen
from stepaway.tui.launch_offer import LaunchOffer
from stepaway.tui.palette import DARK_THEME, LIGHT_THEME
from stepaway.tui.signals import handle_stop_signals
from stepaway.tui.stepper.tab import StepTab
from stepaway.tui.tab import Hint, OpenInStepper, RunAsBatch, Tab, make_binding
from stepaway.tui.textual_overrides import (
    MinimalRepaintScreen,
    OrderedKeyApp,
    ignore_unpaired_sigcont,
)
from stepaway.tui.top_bar import TAB_NAMES, TabSelected, TopBar
from stepaway.tui.widgets.offer_banner import OfferBanner
lazy from stepaway.engine.files import write_text
lazy from stepaway.engine.jit.builds import Build
lazy from stepaway.engine.jit.compiler import compile_in_background
lazy from stepaway.teaching.lessons import Lesson, load_lesson
lazy from stepaway.tui.batches.interruption import record_interrupted_tasks
lazy from stepaway.tui.batches.tab import BatchesTab
lazy from stepaway.tui.lessons.tab import LessonsTab
lazy from stepaway.tui.screenshot import export_screen_svg
lazy from stepaway.tui.widgets.export import make_export_prompt

_PRELOAD_DELAY_SECONDS = 1.0  # the first screen is painted before preloading starts
_PRELOADED_MODULES = ("stepper.form", "stepper.prompts", "batches.tab", "lessons.tab")
_GC_THRESHOLDS = 3_000, 4, 2_000  # at these, a garbage collection causes no visible pause
_SAVE_TIMEOUT_SECONDS = 1.2  # a save that takes longer is rolled back, as after a crash
_INTERRUPTED_EXIT_CODE = 130


class AsciiFilter(LineFilter):
    """Replaces every non-ASCII glyph on the screen with an ASCII one of the same width."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text), style, control) for text, style, control in segments]


class MainScreen(MinimalRepaintScreen):
    """The screen that holds the tabs. Its size selects the CSS classes that app.tcss tests."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (34, "-tall")]  # noqa: RUF012


class StepawayApp(OrderedKeyApp):
    """The terminal app.

    `data_source` is the Step tab's data source, `lesson` the lesson that the Lessons tab starts
    with, and `tab_name` the tab to show first. `offer` is shown above it until the first key.
    """

    TITLE = "stepaway"
    CSS_PATH = "app.tcss"
    AUTO_FOCUS = "*"
    ALLOW_SELECT = False
    COMMANDS = {CommandProvider}  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        make_binding(
            "question_mark", "show_help", "help", "Show this screen's keys and a glossary", "?"
        ),
        make_binding(
            "q", "quit", "quit", "Quit; a running batch is saved, and can be resumed", True
        ),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("enter", "accept_offer", show=False, priority=True),
        make_binding("right_square_bracket", "cycle_tab(1)", "next tab", "Go to the next tab"),
        make_binding(
            "left_square_bracket", "cycle_tab(-1)", "previous tab", "Go to the previous tab"
        ),
        make_binding("t", "toggle_dark", "light/dark", "Switch between the light and dark themes"),
        make_binding("S", "save_screen", "screenshot", "Save this screen as SVG"),
        # Textual's default binding has priority, and would open the palette over a dialog.
        Binding("ctrl+p", "command_palette", show=False),
    ]

    def __init__(
        self,
        data_source: DataSource | None = None,
        lesson: Lesson | None = None,
        tab_name: str = "step",
        ascii_only: bool = False,
        offer: LaunchOffer | None = None,
    ) -> None:
        self._extra_filters = [AsciiFilter()] if ascii_only else []
        has_few_colours = _has_few_colours()
        super().__init__(ansi_color=has_few_colours or None)
        self._data_source = data_source or load_default_source()
        self._lesson = lesson
        self._tab_name = tab_name
        self._top_bar = TopBar()
        self._key_footer = KeyFooter()
        self._offer_banner = OfferBanner(offer) if offer else None
        self._exit_deadline = 0.0
        self.exit_sentences: list[str] = []  # what became of the tasks that the exit interrupted
        self.tabs: dict[str, Tab] = {}  # the other tabs are built after the first is shown
        self.task_queue = TaskQueue()
        self.animation_level = "none"
        self.register_theme(DARK_THEME)
        self.register_theme(LIGHT_THEME)
        self._dark_theme_name = "ansi-dark" if has_few_colours else DARK_THEME.name
        self._light_theme_name = "ansi-light" if has_few_colours else LIGHT_THEME.name
        self.theme = self._dark_theme_name

    def run_until_exit(self) -> None:
        """Run the app. However it exits, the terminal is restored and running batches are saved."""
        sys.setswitchinterval(0.001)  # so that a key never waits long for a worker thread's GIL
        loop = asyncio.new_event_loop()
        loop.set_default_executor(DaemonExecutor())  # runs Textual's thread workers

        def request_exit() -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(partial(self.exit, return_code=_INTERRUPTED_EXIT_CODE))

        with handle_stop_signals(request_exit):
            try:
                self.run(loop=loop)
            finally:
                self._stop_background_tasks()

    def _stop_background_tasks(self) -> None:
        """Stop all tasks and wait for their saves. Repeated calls share one deadline."""
        self._exit_deadline = self._exit_deadline or time.monotonic() + _SAVE_TIMEOUT_SECONDS
        batches_tab = self.tabs.get("batches")
        active_tasks = []
        if batches_tab:
            assert isinstance(batches_tab, BatchesTab)
            active_tasks = [task for task in reversed(batches_tab.tasks) if task.is_active]
        self.task_queue.stop_all_tasks(max(self._exit_deadline - time.monotonic(), 0))
        if active_tasks:
            self.exit_sentences = record_interrupted_tasks(active_tasks)

    def prepare_key(self, key: Key) -> None:
        """Make sure that a displayed widget receives `key`, and show a hint if it is unbound."""
        if key.key != "enter":
            self._close_offer()
        # A tab moves the focus off a hidden panel asynchronously, and the key must not be lost.
        if self._is_tab_receiving_keys and not (self.focused and _is_displayed(self.focused)):
            self.screen.focus_next()
        is_unbound = len(self.screen_stack) == 1 and key.key not in self.screen.active_bindings
        self._key_footer.hint = self.active_tab.get_hint() if is_unbound else ""

    @property
    def _is_tab_receiving_keys(self) -> bool:
        return self.app_focus and len(self.screen_stack) == 1

    def _close_offer(self) -> None:
        if self._offer_banner:
            self._offer_banner.display = False
            self._offer_banner = None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "accept_offer" or self._offer_banner is not None

    async def action_accept_offer(self) -> None:
        """Resume the offer's runs, or open lesson 1 if it has none."""
        assert self._offer_banner is not None
        runs = self._offer_banner.offer.runs
        self._close_offer()
        if runs:
            tab = await self.show_tab("batches")
            assert isinstance(tab, BatchesTab)
            tab.resume_runs(runs)
            return
        self._lesson = load_lesson("1")
        if prebuilt_tab := self.tabs.pop("lessons", None):  # it was built without a lesson
            await prebuilt_tab.remove()
        await self.show_tab("lessons")

    def on_hint(self, message: Hint) -> None:
        self._key_footer.hint = message.text

    def on_unmount(self) -> None:
        self._stop_background_tasks()

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._extra_filters]

    def get_default_screen(self) -> Screen[None]:
        return MainScreen(id="_default")

    def compose(self) -> ComposeResult:
        yield self._top_bar
        if self._offer_banner:
            yield self._offer_banner
        yield self._build_tab(self._tab_name)
        yield self._key_footer

    def on_mount(self) -> None:
        self.active_tab.activate_tab()
        self.on_status_changed()
        if not self.is_headless:
            ignore_unpaired_sigcont()
            self.set_timer(
                _PRELOAD_DELAY_SECONDS,
                lambda: self.run_worker(self._preload_resources, thread=True),
            )

    def _preload_resources(self) -> None:
        """Start compiling the engine, and import what later keys need. Runs on a worker thread."""
        family_name = self._data_source.family.name
        is_generated = isinstance(self._data_source, GeneratedSource)
        compile_in_background(Build(family_name, "batch" if is_generated else "audit"))
        for module_name in _PRELOADED_MODULES:
            import_module(f"stepaway.tui.{module_name}")
        list_scenarios()  # triggers the lazy imports that reading scenarios needs
        gc.freeze()  # scanning the libraries' objects would delay a key
        gc.set_threshold(*_GC_THRESHOLDS)
        self.call_from_thread(self.call_later, self._prebuild_tabs)

    async def _prebuild_tabs(self) -> None:
        """Mount the remaining tabs, one for each timer tick so that keys are handled in between."""
        if unbuilt_names := [name for name in TAB_NAMES if name not in self.tabs]:
            await self._get_or_mount_tab(unbuilt_names[0])
            self.set_timer(0.1, self._prebuild_tabs)
        else:
            for tab in self.tabs.values():
                await tab.prebuild_widgets()

    @property
    def active_tab(self) -> Tab:
        return self.tabs[self._tab_name]

    def _build_tab(self, name: str) -> Tab:
        if name == "batches":
            self.tabs[name] = BatchesTab(self.task_queue)
        elif name == "lessons":
            self.tabs[name] = LessonsTab(self._lesson, self.task_queue)
        else:
            self.tabs[name] = StepTab(self._data_source, self.task_queue)
        return self.tabs[name]

    async def _get_or_mount_tab(self, name: str) -> Tab:
        if name not in self.tabs:
            self._build_tab(name).display = False
            await self.screen_stack[0].mount(self.tabs[name])
        return self.tabs[name]

    async def show_tab(self, name: str) -> Tab:
        """Make the tab called `name` the active one, mounting it if necessary, and return it."""
        if name != self._tab_name:
            with self.batch_update():
                self._close_offer()
                self.active_tab.deactivate_tab()
                self.active_tab.display = False
                tab = await self._get_or_mount_tab(name)
                tab.display = True
                self._tab_name = name
                tab.activate_tab()
                self.on_status_changed()
        return self.active_tab

    def on_descendant_blur(self) -> None:
        """Refocus the tab if a resize hid the focused panel, which would disable the tab's keys."""
        if self._is_tab_receiving_keys and self.focused is None:
            self.active_tab.activate_tab()

    def on_status_changed(self) -> None:
        """Show the active tab's status in the top bar, followed by any batch's progress."""
        status_items = list(self.active_tab.status_items)
        batches_tab = self.tabs.get("batches")
        if batches_tab and batches_tab is not self.active_tab:
            status_items += batches_tab.status_items
        self._top_bar.show_status(self._tab_name, status_items)

    async def on_tab_selected(self, message: TabSelected) -> None:
        await self.show_tab(message.name)

    async def on_open_in_stepper(self, message: OpenInStepper) -> None:
        tab = await self.show_tab("step")
        assert isinstance(tab, StepTab)
        tab.end_comparison()
        tab.open_source(message.data_source, message.starts_at_end, note=message.note)

    async def on_run_as_batch(self, message: RunAsBatch) -> None:
        tab = await self.show_tab("batches")
        assert isinstance(tab, BatchesTab)
        tab.run_data_source(message.data_source, message.comparison_method)

    async def action_cycle_tab(self, offset: int) -> None:
        index = (TAB_NAMES.index(self._tab_name) + offset) % len(TAB_NAMES)
        await self.show_tab(TAB_NAMES[index])

    def action_toggle_dark(self) -> None:
        self.theme = self._light_theme_name if self.current_theme.dark else self._dark_theme_name

    def action_show_help(self) -> None:
        self.push_screen(make_help_screen(self.screen, self.active_tab.help_blocks))

    def action_save_screen(self) -> None:
        svg = export_screen_svg(self)  # before the prompt covers the screen
        writers = {".svg": lambda path: write_text(path, [svg])}
        self.push_screen(make_export_prompt(self, "Save this screen", "stepaway.svg", writers))


def _is_displayed(node: DOMNode) -> bool:
    return all(ancestor.display for ancestor in node.ancestors_with_self)


def _has_few_colours() -> bool:
    """Return whether the terminal has only 16 colours, or NO_COLOR is set."""
    if "NO_COLOR" in os.environ:
        return True
    return Console(file=sys.__stderr__).color_system in ("standard", "windows")
