"""Key ordering, cancellation and exit while the stepper's trace is slow or fails."""

import sys
import threading

import pytest
from screen import run_app
from terminal import PseudoTerminal

from stepaway import InputError
from stepaway.api.selection import Replicate
from stepaway.engine.threads import check_cancelled


async def test_keys_that_arrive_together_are_handled_in_order():
    async with run_app() as user:
        await user.press_keys("e", *["down"] * 4)
        user.type_text("25")
        await user.wait_until_idle()
        user.type_text("0")
        user.send_key("enter")
        await user.wait_until("250 rows")
        for key in ("e", "down", "down", "down", "3", "0", "enter", "right"):
            user.send_key(key)
        await user.wait_until("Step 1 ")
        settings = user.app.active_tab.data_source.data_settings
        assert (settings.observations, settings.holdout, settings.candidates) == (250, 250, 30)


async def test_slow_trace_replaces_the_previous_view_with_a_status_and_can_be_cancelled(
    monkeypatch,
):
    exit_event = threading.Event()
    original_make_tracer = Replicate.make_tracer

    def block_until_cancelled(self):
        try:
            while True:
                check_cancelled()
                exit_event.wait(0.01)
        finally:
            exit_event.set()

    async with run_app() as user:
        await user.press_keys("v")
        monkeypatch.setattr(Replicate, "make_tracer", block_until_cancelled)
        user.send_key("n")
        await user.wait_until("replicate 1")
        assert "Working" in user.screen
        assert "Verdict" not in user.screen
        user.send_key("escape")
        await user.wait_until(exit_event.is_set)
        assert await user.wait_for_text("Stopped")
        monkeypatch.setattr(Replicate, "make_tracer", original_make_tracer)
        await user.press_keys("n", "right")
        assert await user.wait_for_text("Step 1 ")


async def test_failed_trace_clears_the_view_of_the_previous_replicate(monkeypatch):
    def raise_input_error(self):
        raise InputError("This needs more memory.")

    async with run_app() as user:
        monkeypatch.setattr(Replicate, "make_tracer", raise_input_error)
        await user.press_keys("n")
        assert await user.wait_for_text("needs more memory")
        await user.press_keys("escape")
        assert "replicate 1" in user.screen
        assert "Start" not in user.screen
        await user.press_keys("e")
        assert await user.wait_for_text("observations")


@pytest.mark.parametrize("key", ["q", "\x03"], ids=repr)
def test_exit_does_not_wait_for_an_uncancellable_worker(key):
    script = (
        "import threading; from stepaway.api.selection import Replicate\n"
        "Replicate.make_tracer = lambda self: threading.Event().wait()\n"
        "from stepaway.cli.main import main; main()"
    )
    with PseudoTerminal(command=[sys.executable, "-c", script]) as terminal:
        terminal.wait_until("Working")
        terminal.send_keys(key)
        assert terminal.wait_for_exit() == 0
