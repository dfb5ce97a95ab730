"""Random keys and resizes on every screen, while batches run. Any exception fails the test."""

import os
import random

import pytest
from screen import run_app

KEYS = [
    *"nNebhmrxgvaspcotd123/?[]]+-wudc<>kDCMYAV",
    "space",
    "escape",
    "escape",
    "enter",
    "enter",
    "enter",
    "tab",
    "ctrl+p",
]
KEYS += ["right", "right", "left", "up", "down", "down", "home", "end", "pagedown", "backspace"]
SIZES = [(80, 24), (200, 50), (120, 35), (80, 10), (12, 5), (1, 1), (141, 24)]
TABS_AND_SCENARIOS = [
    ("step", "smith-2018"),
    ("batches", "logistic-backward-stepwise"),
    ("lessons", "pure-noise"),
]


@pytest.mark.usefixtures("compiled")
@pytest.mark.parametrize("seed", range(int(os.environ.get("STEPAWAY_KEY_RUNS", 3))))
async def test_random_keys_and_resizes_raise_no_exception(seed):
    generator = random.Random(seed)
    tab_name, scenario = TABS_AND_SCENARIOS[seed % len(TABS_AND_SCENARIOS)]
    async with run_app(scenario, tab_name=tab_name, ascii_only=seed % 2 == 1) as user:
        for _ in range(50):
            if generator.random() < 0.15:
                await user.pilot.resize_terminal(*generator.choice(SIZES))
            for key in generator.choices(KEYS, k=generator.choice([1, 1, 5])):  # some in bursts
                user.send_key(key)
            await user.pilot.pause(0)
        await user.pilot.resize_terminal(80, 24)
        while len(user.app.screen_stack) > 1:
            user.send_key("escape")
            await user.pilot.pause(0)
        assert await user.wait_for_text("Step Batches Lessons")
