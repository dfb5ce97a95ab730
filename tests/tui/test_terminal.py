"""Behaviour that needs a real terminal: signals, restoring its modes, and colour support."""

import re
import signal
import termios

import pytest
from command import count_saved_replicates, wait_until
from terminal import PseudoTerminal

from stepaway.engine.store.run_file import read_run_info
from stepaway.scenarios.stored_runs import list_stored_runs

RIGHT = "\x1b[C"
LEAVE_ALTERNATE_SCREEN = b"\x1b[?1049l"
SHOW_CURSOR = b"\x1b[?25h"


@pytest.mark.parametrize(
    ("key_or_signal", "expected_code"),
    [("q", 0), ("\x03", 0), (signal.SIGTERM, 130), (signal.SIGHUP, 130)],
    ids=repr,
)
def test_the_terminal_is_always_restored(key_or_signal, expected_code):
    with PseudoTerminal() as terminal:
        terminal.wait_until("Start")
        if isinstance(key_or_signal, str):
            terminal.send_keys(key_or_signal)
        else:
            terminal.process.send_signal(key_or_signal)
        assert terminal.wait_for_exit() == expected_code
        assert termios.tcgetattr(terminal.master) == terminal.initial_attributes
    assert LEAVE_ALTERNATE_SCREEN in terminal.output[-200:]
    assert SHOW_CURSOR in terminal.output[-200:]


def test_the_first_launch_steps_while_it_compiles_and_then_writes_nothing(tmp_path):
    with PseudoTerminal(STEPAWAY_CACHE=str(tmp_path / "cache")) as terminal:
        terminal.wait_until("Start")
        terminal.send_keys(RIGHT)
        terminal.wait_until("entered with")
        terminal.send_keys("]")
        terminal.wait_until("Scenarios")
        terminal.drain_output(1.0)
        wait_until(lambda: terminal.read_output(1.5) == b"")  # once it has built its other tabs
        wait_until(lambda: list((tmp_path / "cache").rglob("linear-batch.lock")))


@pytest.mark.parametrize(
    ("arguments", "environment", "forbidden_pattern"),
    [
        (["--ascii"], {}, rb"[\x80-\xff]"),
        ([], {"LC_ALL": "", "LC_CTYPE": "", "LANG": "C"}, rb"[\x80-\xff]"),
        ([], {"TERM": "xterm"}, rb"\x1b\[[\d;]*[34]8;[25];"),
        ([], {"NO_COLOR": "1"}, rb"\x1b\[([\d;]*;)?(3[0-8]|4[0-8]|9\d)[;m]"),
    ],
    ids=["ascii", "C locale", "16 colours", "no colour"],
)
def test_limited_terminals_receive_only_supported_output(arguments, environment, forbidden_pattern):
    with PseudoTerminal(*arguments, **environment) as terminal:
        terminal.wait_until("Start")
        for key, expected_text in [
            ("v", "Verdict"),
            ("e", "observations"),
            ("\r", None),
            ("\x10", "Take one step"),  # ctrl+p
            ("\x1b[27u", None),  # escape
            ("?", "Keys"),
        ]:
            start = len(terminal.output)
            terminal.send_keys(key)
            if expected_text:
                terminal.wait_until(expected_text, start)
            else:
                terminal.drain_output()
    assert not re.search(forbidden_pattern, terminal.output)


@pytest.mark.usefixtures("compiled")
def test_a_hang_up_during_a_batch_saves_it_and_exits():
    with PseudoTerminal("demo", "--set", "data.candidates=1000") as terminal:
        terminal.wait_until("Start")
        terminal.send_keys("b")
        terminal.wait_until("/s, ")
        terminal.close_master()
        wait_until(lambda: terminal.process.poll() is not None)
    (path,) = list_stored_runs()
    assert count_saved_replicates(path) > 0
    assert not read_run_info(path).is_running
