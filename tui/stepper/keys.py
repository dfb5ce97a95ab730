"""The Step tab's key bindings and help text."""

from textual.binding import Binding, BindingType

from stepaway.tui.data_sources import GeneratedSource, UserTableSource
from stepaway.tui.stepper.trace_view import END_INDEX
from stepaway.tui.tab import make_binding, make_clicker_bindings


def _bind_action(
    keys: str, action: str, label: str, tooltip: str, footer_key: str | bool = False
) -> Binding:
    """Return a binding as `make_binding` does, for an `action` that one of the modes defines."""
    return make_binding(keys, f"run_in_mode({action!r})", label, tooltip, footer_key)


# The order sets that of the footer. A key runs the first of its enabled bindings.
STEP_BINDINGS: list[BindingType] = [
    _bind_action(
        "enter",
        "toggle_term",
        "add/remove",
        "Add or remove the variable under the cursor",
        "enter",
    ),
    _bind_action("left", "focus_candidates", "list", "Go to the candidates, to add one", "←→"),
    _bind_action("right", "focus_model", "model", "Go to the model, to remove a variable"),
    _bind_action("u,backspace", "undo_move", "undo", "Undo your last move", "u"),
    _bind_action("end,v", "finish_selection", "finish", "Finish, and compare with the search", "v"),
    _bind_action("right", "step_frames(1)", "step", "Take one step", "→"),
    _bind_action("left", "step_frames(-1)", "back", "Go back one step"),
    *make_clicker_bindings("Go on to the next step, plot or replicate"),
    _bind_action("space", "toggle_playback", "play", "Play, or pause"),
    _bind_action("plus,equals_sign", "change_speed(1)", "faster", "Play faster"),
    _bind_action("minus", "change_speed(-1)", "slower", "Play slower"),
    _bind_action("home", "go_to_frame(0)", "start", "Jump to the start"),
    _bind_action("end,v", f"go_to_frame({END_INDEX})", "verdict", "Jump to the verdict", "v"),
    _bind_action("g", "pick_frame", "go to", "Jump to any step in the history"),
    _bind_action("enter", "toggle_mark", "mark", "Believe or doubt this variable", "enter"),
    _bind_action("r", "reveal_truth", "reveal", "Reveal the truth and your score", True),
    _bind_action("a", "run_audit", "audit", "Audit this table in the background", True),
    _bind_action("D", "toggle_decoys", "decoys", "Add or remove the decoys", True),
    _bind_action("d", "show_data", "plots", "Plot the data", True),
    _bind_action("d", "show_next_data_page", "next plot", "Show the next plot of the data", True),
    make_binding(
        "escape", "cancel_activity", "back", "Go back to the steps, or stop long work", "esc"
    ),
    _bind_action("n", "open_next_replicate", "new data", "Draw new data: the next replicate", True),
    _bind_action(
        "N", "open_previous_replicate", "previous data", "Go back to the previous replicate"
    ),
    _bind_action("e", "edit_settings", "edit", "Change the data and method settings", True),
    _bind_action("b", "run_batch", "batch", "Run these settings as a batch", True),
    _bind_action("w", "toggle_grid", "replicates", "Show many replicates, one to a row"),
    _bind_action(
        "p",
        "toggle_comparison",
        "compare",
        "Compare two methods, or stop comparing",
    ),
    _bind_action(
        "less_than_sign,comma",
        "change_nuisance_count(-1)",
        "less noise",
        "Offer fewer nuisance candidates",
    ),
    _bind_action(
        "greater_than_sign,full_stop",
        "change_nuisance_count(1)",
        "more noise",
        "Offer more nuisance candidates",
    ),
    _bind_action("c", "toggle_manual_mode", "manual", "Manual mode: choose the variables yourself"),
    _bind_action(
        "h",
        "toggle_blind_mode",
        "blind",
        "Blind mode: hide the truth, or show it again",
    ),
    _bind_action("m", "pick_theme", "names", "Choose the theme of blind mode's names"),
    _bind_action("slash", "find_variable", "find", "Find a variable by its name or its kind"),
    _bind_action("x", "export_trace", "export", "Export the steps as a handout, data or plots"),
    _bind_action("o", "open_table", "my data", "Open a table of your own"),
    _bind_action("G", "open_generated_data", "generated data", "Go back to generated data"),
]
DATA_HELP_BY_SOURCE = {
    GeneratedSource: (
        "The data are simulated, so we know which candidates are true (●) and which are nuisance "
        "variables, with no effect. A proxy (◐) is correlated with a true variable, and noise (○) "
        "is not. The search does not know which is which."
    ),
    UserTableSource: (
        "These are your own data, so no one knows which columns are true. Decoys (○) are "
        "permuted copies of your columns. They can only be noise, so a real column that does no "
        "better than they do deserves doubt."
    ),
}
SCREEN_HELP = (
    "Candidates are ranked by their evidence, and one whose bar passes the threshold can enter the "
    "model. In the history, ✓ marks a removal check that removed nothing."
)
