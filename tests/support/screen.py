"""Drive the app with keys, and read its screen."""

import asyncio
import re
from contextlib import asynccontextmanager

from textual.events import Key
from textual.keys import _character_to_key

from stepaway import load_scenario
from stepaway.api.selection import Replicate
from stepaway.tui.app import StepawayApp
from stepaway.tui.data_sources import GeneratedSource


class AppDriver:
    """Sends keys to a headless app, and waits for their results."""

    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def screen(self):
        """The text of the top screen, freshly rendered."""
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def unwrapped_text(self):
        """The screen's text with all whitespace collapsed, which joins wrapped lines."""
        return " ".join(self.screen.split())

    async def wait_until_idle(self):
        """Wait for all keys and workers. It repeats, since a worker's message can start another."""
        for _ in range(3):
            await self.pilot.pause(0)
            while not self._is_idle():
                await asyncio.sleep(0.005)

    def _is_idle(self):
        return self.app.key_queue.is_idle and all(worker.is_finished for worker in self.app.workers)

    def send_key(self, key):
        """Post `key`, a character or a key's name, without waiting."""
        if key in (" ", "space"):
            event = Key("space", " ")
        elif len(key) == 1:
            event = Key(_character_to_key(key), key)
        else:
            event = Key(key, None)
        self.app.post_message(event)

    async def press_keys(self, *keys):
        """Send each of `keys`, and wait for its result before the next."""
        for key in keys:
            self.send_key(key)
            await self.wait_until_idle()

    def type_text(self, text):
        """Send all characters of `text` at once, without waiting."""
        for character in text:
            self.send_key(character)

    async def submit_text(self, text):
        """Type `text` and press enter."""
        self.type_text(text)
        await self.wait_until_idle()
        await self.press_keys("enter")

    async def wait_until(self, condition):
        """Wait until `condition`, a function or text to find on the screen, holds.

        The timeout of 30 seconds only keeps a failing test from hanging.
        """
        is_met = condition if callable(condition) else lambda: condition in self.unwrapped_text
        for _ in range(1500):
            if is_met():
                return
            await asyncio.sleep(0.02)
        raise AssertionError(f"timed out waiting for {condition!r} on:\n{self.screen}")

    async def wait_for_text(self, text):
        """Wait until `text` is on the screen, and return True for use in an assertion."""
        await self.wait_until(text)
        return True


class FakeTerminal:
    """Counts the app's paints, and keeps the text that they would leave on a terminal."""

    def __init__(self, user):
        self._user = user
        self._rows = [list(row) for row in user.screen.split("\n")]
        self.paint_count = 0
        app = user.app
        original_display = app._display

        def record_display(screen, update):
            if update is not None and not app._batch_count:
                self.paint_count += 1
                self._apply_output(update.render_segments(app.console))
            original_display(screen, update)

        app._display = record_display

    @property
    def text(self):
        return "\n".join(map("".join, self._rows))

    def _apply_output(self, output):
        unstyled_output = re.sub(r"\x1b\[[\d;]*m|\n", "", output)
        for row, column, text in re.findall(r"\x1b\[(\d+);(\d+)H([^\x1b]*)", unstyled_output):
            start = int(column) - 1
            self._rows[int(row) - 1][start : start + len(text)] = text

    async def wait_until_idle(self):
        """Wait until the app has stopped painting."""
        await self._user.wait_until_idle()
        previous_count = None
        while previous_count != self.paint_count or self._user.app._batch_count:
            previous_count = self.paint_count
            await self._user.pilot.pause(0.04)


@asynccontextmanager
async def run_app(scenario="smith-2018", settings=None, size=(80, 24), data_source=None, **options):
    """Run the app headless, and yield its `AppDriver`.

    The Step tab shows the data source `data_source`, or else `scenario` with the overrides in
    `settings`. `options` are passed to `StepawayApp`.
    """
    data_source = data_source or GeneratedSource(Replicate(load_scenario(scenario, settings)))
    app = StepawayApp(data_source, **options)
    async with app.run_test(size=size, notifications=True) as pilot:
        user = AppDriver(pilot)
        await user.wait_until_idle()
        yield user
