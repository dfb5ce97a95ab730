"""The help screen and the command palette's entries, both generated from the active bindings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.dom import DOMNode
from textual.markup import escape
from textual.screen import Screen

from stepaway.reports.document import Block, Report, Table
from stepaway.tui.widgets.dialogs import ReportDialog

_KEY_COLUMN_WIDTH = 10
# A key has one meaning, and so one task. The keys of no task are listed only in the palette.
_KEYS_BY_TASK = {
    "Move": ("right", "left", "end", "enter", "backspace", "escape"),
    "Run": ("space", "k", "b", "a", "w"),
    "Look closer": ("d", "s", "C", "M", "Y", "A", "V"),
    "Experiment": ("n", "e", "p", "D"),
    "Test yourself": ("1", "h", "r", "c", "u"),
    "Files": ("o", "x", "delete"),
    "Everywhere": ("right_square_bracket", "left_square_bracket", "q"),
}
_GLOBAL_KEY_ROWS = [
    ["", "↑ ↓", "Move or scroll in a panel"],
    ["", "tab", "Go to the next panel"],
    ["", "ctrl+p", "Search all commands, including rarer ones"],
]
_GLOSSARY = Table(
    "Glossary",
    ["", ""],
    [
        ["training", "The rows on which the model is selected and fitted."],
        ["holdout", "Rows that play no part in the fit, and so show how well the model predicts."],
        [
            "RMSE",
            "Root mean squared error: the typical size of a prediction error. Lower is better.",
        ],
        [
            "R²",
            "The share of the response's variance that the model explains. Holdout R² is "
            "negative when the model predicts worse than the null model.",
        ],
        [
            "log loss",
            "For a yes/no response, the mean of −log(probability given to the actual outcome). "
            "Lower is better.",
        ],
        [
            "AUC",
            "The chance that a random yes case is ranked above a random no case. 0.5 is no better "
            "than chance, and 1 is perfect.",
        ],
        [
            "p-value",
            "The chance of evidence at least this strong if the variable had no effect. It "
            "assumes that the variable was chosen before the data were seen.",
        ],
        [
            "interval",
            "A range around an estimate. It covers if it contains the true coefficient, and "
            "otherwise misses. A valid 95% interval covers 95% of the time.",
        ],
        [
            "AIC",
            "The Akaike information criterion: a score that rewards a close fit and adds a "
            "penalty for each coefficient. Lower is better.",
        ],
        ["null model", "The model with no variables. It predicts the same value for every row."],
        ["true model", "The model fitted with only the true variables."],
        [
            "best by chance",
            "The evidence that the best of this many candidates would typically show if all of "
            "them were noise.",
        ],
        ["replicate", "One simulated data set, and the search on it."],
    ],
    label_column_count=2,
)


class Command(NamedTuple):
    """An action that is available now."""

    first_key: str  # Textual's name for it
    key_labels: str  # all of its keys, separated by spaces
    description: str
    callback: Callable[[], Any]


def iterate_commands(screen: Screen[Any]) -> Iterator[Command]:
    """Yield one command for each distinct tooltip among the active bindings of `screen`."""
    bindings_by_tooltip: dict[str, list[tuple[DOMNode, Binding]]] = {}
    for node, binding, *_ in screen.active_bindings.values():
        if binding.id and binding.tooltip:  # Textual's built-in bindings have no id
            bindings_by_tooltip.setdefault(binding.tooltip, []).append((node, binding))
    app = screen.app
    for tooltip, bindings in bindings_by_tooltip.items():
        key_labels = [app.get_key_display(Binding(binding.key, "")) for _, binding in bindings]
        node, binding = bindings[0]
        callback = partial(app.run_action, binding.action, node)
        yield Command(binding.key, " ".join(key_labels), tooltip, callback)


def make_help_screen(screen: Screen[Any], help_blocks: Sequence[Block]) -> ReportDialog:
    """Return a dialog with `help_blocks`, the active keys of `screen` and the glossary.

    The order is: the first table, the paragraphs, the keys, the glossary, the other tables.
    """
    tables = [block for block in help_blocks if isinstance(block, Table)]
    paragraphs = [block for block in help_blocks if not isinstance(block, Table)]
    blocks = [*tables[:1], *paragraphs, _build_key_table(screen), _GLOSSARY, *tables[1:]]
    return ReportDialog("Help", Report("", blocks))


def _build_key_table(screen: Screen[Any]) -> Table:
    """Return the common commands of `screen`, with each task named in the first of its rows."""
    command_by_key = {command.first_key: command for command in iterate_commands(screen)}
    rows = []
    for task, keys in _KEYS_BY_TASK.items():
        commands = [command_by_key[key] for key in keys if key in command_by_key]
        rows += [
            ["" if index else task, command.key_labels, command.description]
            for index, command in enumerate(commands)
        ]
    return Table("Keys", ["", "", ""], rows + _GLOBAL_KEY_ROWS, label_column_count=3)


class CommandProvider(Provider):
    """Supplies the command palette with the active commands and the list of themes."""

    async def discover(self) -> Hits:
        for command in self._list_commands():
            label = _render_command(command, Content(command.description))
            yield DiscoveryHit(label, command.callback, command.description)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for command in self._list_commands():
            if score := matcher.match(command.description):
                label = _render_command(command, matcher.highlight(escape(command.description)))
                yield Hit(score, label, command.callback, command.description)

    def _list_commands(self) -> list[Command]:
        theme_command = Command("", "", "Choose from all colour themes", self.app.search_themes)
        return [*iterate_commands(self.screen), theme_command]


def _render_command(command: Command, description: Content) -> Content:
    """Return the keys followed by `description`. As `Content`, the key [ is not read as markup."""
    return Content.assemble((command.key_labels.ljust(_KEY_COLUMN_WIDTH), "$accent"), description)
