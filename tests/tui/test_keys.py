"""The key map: one meaning for each key, a short footer, and help grouped by task."""

import re
from importlib import import_module
from pathlib import Path

from screen import run_app
from textual.binding import Binding

import stepaway.tui
from stepaway.tui.help import iterate_commands

TUI_DIRECTORY = Path(stepaway.tui.__file__).parent
# These keys act on whatever has the focus, as in any terminal program.
NAVIGATION_KEYS = {"up", "down", "left", "right", "pageup", "pagedown", "home", "end"}
NAVIGATION_KEYS |= {"shift+up", "shift+down", "tab", "shift+tab", "enter", "escape"}
# The keys that run several actions, each with its one meaning and the actions that have it.
MEANING_BY_KEY = {
    "space": ("change the state", {"toggle_playback", "toggle_pause", "cycle_choice"}),
    "backspace": ("go back by one", {"undo_move", "change_page"}),
    "d": ("plot the data", {"show_data", "show_next_data_page"}),
    "o": ("open a file", {"open_table", "open_file"}),
    "q": ("leave", {"quit", "close"}),
    "question_mark": ("show or hide the help", {"show_help", "close"}),
    "s": ("open in the Step tab", {"open_in_stepper", "open_replicate"}),
    "v": ("jump to the end", {"finish_selection", "go_to_frame", "step_trace", "add_all_rows"}),
    "x": ("export", {"export_trace", "export_results", "export_handout"}),
}


def iterate_bindings():
    """Yield the bindings of every class in `stepaway.tui`, one for each key."""
    for path in TUI_DIRECTORY.rglob("[!_]*.py"):
        parts = path.relative_to(TUI_DIRECTORY).with_suffix("").parts
        module = import_module(".".join(("stepaway.tui", *parts)))
        for value in list(vars(module).values()):
            if not isinstance(value, type):
                continue
            if value.__module__ == module.__name__:
                yield from Binding.make_bindings(vars(value).get("BINDINGS", ()))


def test_each_key_has_one_meaning_on_all_screens():
    actions_by_key = {}
    for binding in iterate_bindings():
        if binding.key not in NAVIGATION_KEYS:
            action_name = re.match(r"(?:run_in_mode\(.)?(\w+)", binding.action)[1]
            actions_by_key.setdefault(binding.key, set()).add(action_name)
    shared_keys = {key: actions for key, actions in actions_by_key.items() if len(actions) > 1}
    assert shared_keys == {key: actions for key, (_, actions) in MEANING_BY_KEY.items()}


async def test_the_first_footer_has_only_the_basic_keys_even_on_a_wide_screen():
    async with run_app(size=(160, 45)) as user:
        footer = user.screen.splitlines()[-1].strip()
    assert footer == "→ step  v verdict  d plots  n new data  e edit  b batch  ? help  q quit"


async def test_help_groups_the_common_keys_and_leaves_rare_ones_to_the_palette():
    async with run_app(size=(160, 45)) as user:
        descriptions = [command.description for command in iterate_commands(user.app.screen)]
        await user.press_keys("?")
        help_text = " ".join(user.app.screen.query_one("ReportView").plain_text.split())
    for row in ("Move → Take one step", "Experiment n Draw new data", "Test yourself h Blind mode"):
        assert row in help_text
    for rare_description in ("Play faster", "Save this screen as SVG"):
        assert rare_description in descriptions
        assert rare_description not in help_text
    glossary = help_text.partition("Glossary")[2]
    assert "Holdout R² is negative when" in glossary
    for term in ("p-value", "interval", "AIC"):
        assert re.search(rf"{term} [A-Z]", glossary)
    for term in ("RMSE", "log loss", "AUC", "training", "holdout", "null model", "best by chance"):
        assert re.search(rf"{term} [A-Z]", glossary)
