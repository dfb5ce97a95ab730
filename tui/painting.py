"""Paint the screen once for each change, however many messages that change takes."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack

from textual.app import App

# Event loop iterations. A continuous stream of messages must not defer the paint indefinitely.
_MAX_LOOP_ITERATIONS = 50


class PaintBatchingApp(App[None]):
    """An app that can keep a `batch_update` open until its message queues are empty."""

    _paint_deferrals: frozenset[asyncio.Task[None]] = frozenset()
    needs_full_repaint = False  # when the last deferral ends

    @property
    def is_paint_deferred(self) -> bool:
        return bool(self._paint_deferrals)

    def defer_paint(self, until: Awaitable[None] | None = None) -> None:
        """Suspend painting until `until` has completed and no widget has a queued message."""
        batch = ExitStack()
        batch.enter_context(self.batch_update())
        self._paint_deferrals |= {asyncio.create_task(self._end_paint_deferral(batch, until))}

    def call_after_paint(self, callback: Callable[[], object]) -> None:
        """Call `callback` after the next paint. `call_after_refresh` ignores a deferral."""
        if self._paint_deferrals:
            deferral = next(iter(self._paint_deferrals))
            deferral.add_done_callback(lambda _: self.call_after_paint(callback))
        else:
            self.call_after_refresh(callback)

    async def _end_paint_deferral(self, batch: ExitStack, until: Awaitable[None] | None) -> None:
        with batch:
            if until:
                await until
            await self._wait_until_idle()
        self._paint_deferrals -= {asyncio.current_task()}
        if self.screen_stack and not self._paint_deferrals:
            self.screen.refresh(repaint=self.needs_full_repaint)
            self.needs_full_repaint = False

    async def _wait_until_idle(self) -> None:
        """Wait until all message queues are empty on two consecutive event loop iterations."""
        nodes = [
            node for screen in self.screen_stack for node in screen.walk_children(with_self=True)
        ]
        idle_count = 0
        for _ in range(_MAX_LOOP_ITERATIONS):
            await asyncio.sleep(0)
            is_busy = any(node.message_queue_size for node in (self, *nodes))
            idle_count = 0 if is_busy else idle_count + 1
            if idle_count > 1:
                return
