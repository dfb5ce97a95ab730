"""A test for each override in tui/textual_overrides.py, and a check that there are no others."""

import ast
import asyncio
import inspect
import re
import signal
from functools import cache
from importlib import import_module
from pathlib import Path

import psutil
import pytest
import textual.app
from command import wait_until
from screen import FakeTerminal, run_app
from terminal import PseudoTerminal
from textual.events import Key

import stepaway.tui
from stepaway.tui.textual_overrides import render_screen_lines

TUI_DIRECTORY = Path(stepaway.tui.__file__).parent
RIGHT = "\x1b[C"
ENTER_ALTERNATE_SCREEN = "\x1b[?1049h"
LEAVE_ALTERNATE_SCREEN = "\x1b[?1049l"
# These have public names, but Textual does not intend them to be overridden.
INTERNAL_METHODS = {"on_event", "post_display_hook", "refresh", "refresh_css"}


async def count_paints(user, key):
    terminal = FakeTerminal(user)
    await terminal.wait_until_idle()
    initial_count = terminal.paint_count
    await user.press_keys(key)
    await terminal.wait_until_idle()
    return terminal.paint_count - initial_count


async def test_a_title_set_while_painting_appears_in_that_paint():
    async with run_app() as user:
        terminal = FakeTerminal(user)
        await terminal.wait_until_idle()
        initial_count = terminal.paint_count
        plot = user.app.screen.query_one("ErrorPlot")
        plot.prepare_paint = lambda: setattr(plot, "border_title", "new title")
        plot.refresh()
        await terminal.wait_until_idle()
        assert "new title" in terminal.text
        assert terminal.paint_count == initial_count + 1


async def test_a_step_that_changes_titles_is_painted_once():
    async with run_app() as user:
        assert await count_paints(user, "right") == 1


async def test_a_key_that_swaps_panels_and_moves_the_focus_is_painted_once():
    async with run_app() as user:
        previous_focus = user.app.focused
        assert await count_paints(user, "d") == 1
        assert user.app.focused is not previous_focus


async def test_a_panel_that_was_measured_while_hidden_is_painted_when_shown():
    async with run_app() as user:
        terminal = FakeTerminal(user)
        trace_view = user.app.active_tab.trace_view
        verdict_panel = trace_view.query_one("VerdictPanel")
        await terminal.wait_until_idle()
        with user.app.batch_update():
            trace_view.candidate_panel.display = False
            verdict_panel.display = True
            await asyncio.sleep(0.02)
            # A change to a hidden widget has this effect.
            user.app.screen._compositor.update_widgets({verdict_panel})
            assert verdict_panel.size.area  # measured before the layout
        user.app.screen.refresh(repaint=False)
        await terminal.wait_until_idle()
        assert "If this were published" in terminal.text


async def test_an_update_rendered_during_a_deferral_is_painted_afterwards():
    async with run_app() as user:
        terminal = FakeTerminal(user)
        await terminal.wait_until_idle()
        resume_event = asyncio.Event()
        user.app.defer_paint(resume_event.wait())
        top_bar = user.app.screen.query_one("TopBar")
        top_bar.show_status("step", ["new status"])
        await user.pilot.pause(0.02)
        user.app.screen._compositor.update_widgets({top_bar})
        user.app.screen._compositor_refresh()  # as a layout does
        resume_event.set()
        await terminal.wait_until_idle()
        assert "new status" in terminal.text


async def test_keys_that_arrive_together_go_to_the_dialog_that_the_first_opens():
    async with run_app() as user:
        for key in ("e", *["down"] * 4, "2", "5", "0", "enter", "right"):
            user.send_key(key)
        await user.wait_until_idle()
        assert user.app.active_tab.data_source.data_settings.observations == 250
        assert await user.wait_for_text("Step 1 ")


async def test_enter_waits_for_the_command_palette_to_finish_its_search():
    async with run_app() as user:
        await user.press_keys("ctrl+p")
        user.type_text("verdict")
        await user.wait_until_idle()
        user.type_text("zz")  # now nothing matches, but the list still shows the previous results
        user.send_key("enter")
        await user.wait_until_idle()
        assert await user.wait_for_text("No matches found")


async def test_paging_the_command_palette_in_a_tiny_window_does_not_raise():
    async with run_app() as user:
        await user.press_keys("ctrl+p")
        for size in [(12, 5), (1, 1)]:
            await user.pilot.resize_terminal(*size)
            await user.press_keys("pagedown", "pageup", "a", "pagedown", "backspace")
        assert user.app.is_running


async def test_a_key_that_arrives_while_the_app_exits_is_dropped():
    async with run_app() as user:
        await user.press_keys("right")
    assert not user.app.key_queue.admit_key(Key("right", None))


async def test_the_rendered_lines_are_the_text_of_the_screen():
    async with run_app() as user:
        lines = ["".join(segment.text for segment in row) for row in render_screen_lines(user.app)]
        assert lines == user.screen.split("\n")


def test_sigcont_restarts_the_terminal_only_after_a_suspension():
    with PseudoTerminal() as terminal:
        terminal.wait_until("Start")
        terminal.process.send_signal(signal.SIGCONT)
        terminal.send_keys(RIGHT)
        terminal.wait_until("Step 1")
        assert terminal.output.count(ENTER_ALTERNATE_SCREEN.encode()) == 1
        terminal.process.send_signal(signal.SIGTSTP)
        terminal.wait_until(LEAVE_ALTERNATE_SCREEN)
        wait_until(lambda: psutil.Process(terminal.process.pid).status() == psutil.STATUS_STOPPED)
        output_length = len(terminal.output)
        terminal.process.send_signal(signal.SIGCONT)
        terminal.wait_until("Step 1", output_length)
        assert terminal.output.count(ENTER_ALTERNATE_SCREEN.encode()) == 2


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def find_private_attributes(source):
    return set(re.findall(r"\bself\.(_[a-zA-Z]\w*)", source))


@cache
def find_private_members(textual_class):
    """Return the private methods and attributes that `textual_class` itself defines or uses."""
    class_names = set(filter(is_private, vars(textual_class))) - {"_abc_impl"}
    return class_names | find_private_attributes(inspect.getsource(textual_class))


@cache
def find_all_private_attributes():
    paths = Path(textual.__file__).parent.rglob("*.py")
    return find_private_attributes("\n".join(path.read_text("utf-8") for path in paths))


def iterate_internal_names(source, namespace):
    """Yield Textual's internal names that `source` uses. `namespace` holds its classes by name."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[0] == "textual":
                    yield from filter(is_private, parts)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) != "self":
            if node.attr in find_all_private_attributes():
                yield node.attr
        elif isinstance(node, ast.ClassDef) and node.name in namespace:
            defined_names = {item.name for item in node.body if hasattr(item, "name")}
            used_names = set(re.findall(r"(?:self\.|def |^    )(_\w+)", ast.unparse(node), re.M))
            for base in namespace[node.name].__mro__:
                if base.__module__.startswith("textual."):
                    yield from used_names & find_private_members(base)
                    yield from defined_names & INTERNAL_METHODS & set(vars(base))


def test_no_other_module_uses_textual_internals():
    names_by_module = {}
    for path in TUI_DIRECTORY.rglob("*.py"):
        parts = path.relative_to(TUI_DIRECTORY).with_suffix("").parts
        if path.stem not in ("textual_overrides", "__init__"):
            module = import_module(".".join(("stepaway.tui", *parts)))
            if names := set(iterate_internal_names(path.read_text("utf-8"), vars(module))):
                names_by_module[module.__name__] = names
    assert names_by_module == {}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("from textual._context import active_app", {"_context"}),
        ("app.screen._compositor.clear()", {"_compositor"}),
        ("class App:\n  def stop(self): self._loop.stop()", {"_loop"}),
        ("class App:\n  def _display(self): pass", {"_display"}),
        ("class App:\n  def refresh_css(self): pass", {"refresh_css"}),
        ("class App:\n  def stop(self): self._our_attribute = 1", set()),
    ],
)
def test_the_check_detects_each_kind_of_use(source, expected):
    assert set(iterate_internal_names(source, {"App": textual.app.App})) == expected
