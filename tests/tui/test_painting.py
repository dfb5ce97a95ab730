"""Paints are deferred and merged, yet the terminal must end up with all that the screen holds."""

import os
import random

import pytest
from screen import FakeTerminal, run_app

from stepaway.tui.widgets.lines import LineWidget

KEYS = [*"nvpcdhrte?/g<>", "escape", "escape", "enter", "right", "right", "left", "down", "home"]
KEYS += ["ctrl+p"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("STEPAWAY_KEY_RUNS", 2))))
async def test_random_keys_leave_no_stale_text_on_the_terminal(seed):
    generator = random.Random(seed)
    async with run_app(size=[(80, 24), (160, 45)][seed % 2]) as user:
        terminal = FakeTerminal(user)
        for _ in range(10):
            for key in generator.choices(KEYS, k=generator.choice([1, 3])):
                user.send_key(key)
            await terminal.wait_until_idle()
            painted_text = terminal.text
            for widget in user.app.screen.query(LineWidget):
                widget.invalidate_lines()
            assert painted_text == user.screen


async def test_each_key_is_painted_once():
    async with run_app() as user:
        terminal = FakeTerminal(user)
        await terminal.wait_until_idle()
        initial_count = terminal.paint_count
        for key in ("right", "d", "escape", "v"):
            await user.press_keys(key)
            await terminal.wait_until_idle()
        assert terminal.paint_count - initial_count == 4
