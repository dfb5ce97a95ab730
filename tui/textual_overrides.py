"""Every override that depends on Textual's internals, each with its reason.

No other module may use a private name of Textual. tests/tui/test_textual_overrides.py checks that,
and has a test for each override that fails without it. Review this module on upgrading Textual.
"""

import asyncio
import signal
from collections import deque
from types import FrameType
from typing import Any, Self

from rich.segment import Segment
from textual.app import App
from textual.command import CommandList, CommandPalette
from textual.events import Event, Key
from textual.geometry import Region, Size
from textual.message_pump import MessagePump
from textual.reactive import Reactive
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from stepaway.tui.painting import PaintBatchingApp

_POLL_INTERVAL_SECONDS = 0.01
_MAX_POLL_COUNT = 100  # a widget has about one second to handle a key


class SinglePaintWidget(Widget, inherit_css=False):
    """A widget that can change its content or border title while it is being painted.

    It does not inherit Textual's CSS for scrollbars and links, which it never has and which would
    be applied again at every change of CSS class.

    It never scrolls, so a change of `virtual_size` requests neither a layout nor a repaint. With
    Textual's definition, a step that shows another panel would be painted twice.
    """

    virtual_size = Reactive(Size(0, 0), repaint=False)
    _is_paint_pending = False

    def prepare_paint(self) -> None:
        """Update the widget just before it is painted. Changes appear in the same paint."""

    def render_lines(self, crop: Region) -> list[Strip]:
        """Call `prepare_paint` first. `render_line` runs too late to change the border title."""
        self._is_paint_pending = True
        self.prepare_paint()
        self._is_paint_pending = False
        return super().render_lines(crop)

    def refresh(
        self, *regions: Region, repaint: bool = True, layout: bool = False, recompose: bool = False
    ) -> Self:
        """Ignore a repaint request while a full paint is pending or is being prepared.

        Otherwise a title set in `prepare_paint` would paint every step a second time. A style
        change also requests one repaint for each CSS rule.
        """
        repaint = repaint and not self._is_paint_pending
        if repaint and not regions:
            self._is_paint_pending = True
        if repaint or layout or recompose:
            super().refresh(*regions, repaint=repaint, layout=layout, recompose=recompose)
        return self


class MinimalRepaintScreen(Screen[None]):
    """A screen that repaints after a layout, but not after a change of focus.

    Textual's `focused` repaints the whole screen, so a step that moves the focus to another panel
    would be painted twice. The two widgets concerned repaint themselves anyway.
    """

    focused: Reactive[Widget | None] = Reactive(None, repaint=False)

    def on_layout(self) -> None:
        """Repaint the children.

        Textual's compositor misses the regions that a layout changes if a hidden widget was
        measured just before, which would leave the previous panel on the terminal.
        """
        for child in self.displayed_children:
            child.refresh()


class OrderedKeyApp(PaintBatchingApp):
    """An app that handles keys strictly in order, and paints the result of each key once."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.key_queue = KeyQueue(self)

    def prepare_key(self, key: Key) -> None:
        """Run just before `key` is dispatched, after all earlier keys have been handled."""

    async def on_event(self, event: Event) -> None:
        """Pass each key through `key_queue`.

        Textual forwards a key to the focused widget and goes straight on to the next. When keys
        arrive together, as over a slow link, a later one could overtake it, or go to the widget
        that had the focus before.
        """
        if isinstance(event, Key) and not event.is_forwarded:
            is_admitted = self.key_queue.admit_key(event)
            if not is_admitted or self._is_paging_hidden_palette(event):
                return
        await super().on_event(event)

    def _is_paging_hidden_palette(self, key: Key) -> bool:
        """Return whether `key` pages a command list with no area, where Textual raises KeyError.

        The list has no area in a tiny window, or before its first layout.
        """
        if key.key not in ("pageup", "pagedown") or not isinstance(self.screen, CommandPalette):
            return False
        return not self.screen.query_one(CommandList).scrollable_content_region.area

    def post_display_hook(self) -> None:
        """Request a full repaint after a deferral during which Textual rendered an update.

        Textual discards such an update, but marks its regions as clean.
        """
        if self.is_paint_deferred:
            self.needs_full_repaint = True


class KeyQueue:
    """Holds each key until the previous key, and the messages that it caused, have been handled."""

    def __init__(self, app: OrderedKeyApp) -> None:
        self._app = app
        self._pending_keys = deque[Key]()
        self._reposted_key: Key | None = None
        self._dispatch_task: asyncio.Task[None] | None = None

    @property
    def is_idle(self) -> bool:
        return self._dispatch_task is None

    def admit_key(self, key: Key) -> bool:
        """Return whether to dispatch `key` now. If not, it is queued and posted again later.

        ctrl+c never waits. A key that arrives while the app is exiting is dropped.
        """
        if not self._app.screen_stack:
            return False
        bypasses_queue = key is self._reposted_key or key.key == "ctrl+c"
        if self._dispatch_task and not bypasses_queue:
            self._pending_keys.append(key)
            return False
        self._app.prepare_key(key)
        if not bypasses_queue:
            self._dispatch_task = asyncio.create_task(self._dispatch_keys(self._get_bubble_path()))
        return True

    def _get_bubble_path(self) -> list[MessagePump]:
        """Return the nodes that a key's messages bubble through, from the focus to the app."""
        return [*(self._app.focused or self._app.screen).ancestors_with_self]

    async def _dispatch_keys(self, bubble_path: list[MessagePump]) -> None:
        """Wait for the admitted key to be handled, then post the pending keys one at a time."""
        app = self._app
        while True:
            handlers = asyncio.create_task(self._wait_for_handlers(bubble_path))
            app.defer_paint(handlers)
            await handlers
            await self._wait_for_palette_search()
            if not (self._pending_keys and app.screen_stack):
                self._dispatch_task = None
                self._reposted_key = None
                return
            self._reposted_key = self._pending_keys.popleft()
            bubble_path = self._get_bubble_path()
            app.post_message(self._reposted_key)

    async def _wait_for_handlers(self, bubble_path: list[MessagePump]) -> None:
        app = self._app
        for node in (app, *bubble_path, app):
            await _drain_messages(node)
        if app.screen_stack:  # a new screen takes the focus once it is composed
            for node in (app.screen, app):
                await _drain_messages(node)

    async def _wait_for_palette_search(self) -> None:
        """Wait for the command palette's results, unless the next key only edits the query.

        The palette searches in a worker, so a quick enter would run the previous query's command.
        """
        app = self._app
        while app.screen_stack and isinstance(app.screen, CommandPalette):
            if self._pending_keys and _is_editing_key(self._pending_keys[0]):
                return
            if all(worker.is_finished for worker in app.workers if worker.node is app.screen):
                return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)


def _is_editing_key(key: Key) -> bool:
    return key.is_printable or key.key == "backspace"


async def _drain_messages(node: MessagePump) -> None:
    """Wait until `node` has handled the messages now in its queue, or has been removed."""
    drained = asyncio.get_running_loop().create_future()
    if not node.call_later(drained.set_result, None):
        return
    for _ in range(_MAX_POLL_COUNT):
        if drained.done() or not node.is_running:
            return
        await asyncio.wait([drained], timeout=_POLL_INTERVAL_SECONDS)


def render_screen_lines(app: App[Any]) -> list[list[Segment]]:
    """Return the rows of the screen. Textual's public API gives them only as a finished SVG."""
    update = app.screen._compositor.render_update(full=True, screen_stack=app._background_screens)
    assert update is not None
    segments = Segment.filter_control(app.console.render(update))
    return list(Segment.split_lines(Segment.simplify(segments)))


def ignore_unpaired_sigcont() -> None:
    """Replace the driver's signal handlers, so that it resumes only after a SIGTSTP.

    Textual starts a new input thread at every SIGCONT. A hang-up sends one too, and the extra
    thread could keep the app from ever exiting.
    """
    if not hasattr(signal, "SIGCONT"):
        return
    suspend_handler = signal.getsignal(signal.SIGTSTP)
    resume_handler = signal.signal(signal.SIGCONT, signal.SIG_DFL)

    def suspend_and_resume(signal_number: int, frame: FrameType | None) -> None:
        if callable(suspend_handler) and callable(resume_handler):
            suspend_handler(signal_number, frame)  # returns when the process is continued
            resume_handler(signal.SIGCONT, frame)

    signal.signal(signal.SIGTSTP, suspend_and_resume)
