"""Choose one replicate of a batch, and open it in the stepper."""

from textual.widget import Widget

from stepaway.api.runs import Run
from stepaway.api.selection import Replicate
from stepaway.engine.errors import InputError
from stepaway.reports.charts.chart import ChartOptions
from stepaway.reports.numbers import describe_cell
from stepaway.tui.data_sources import GeneratedSource
from stepaway.tui.tab import OpenInStepper
from stepaway.tui.widgets.dialogs import Picker, Prompt

_EXTREME_LABELS = {
    "worst": "The worst on holdout data",
    "longest": "The largest model",
    "all-nuisance": "A model with only nuisance variables",
    "lucky": "Much nuisance, yet good on holdout data",
}
_CUSTOM_INDEX = -1  # the value of the option that prompts for an index


def make_replicate_picker(owner: Widget, run: Run, chart_options: ChartOptions) -> Picker[int]:
    """Return a picker of the typical and extreme replicates for the cell and method of the options.

    Selecting one posts `OpenInStepper` from `owner`.
    """
    results = run.results
    study = results.study
    cell_index = chart_options.cell
    method_index = chart_options.method
    accumulator = results.get_accumulator(cell_index, method_index)

    def open_typed_index(text: str) -> None:
        open_replicate(_parse_replicate_index(text, study.replicate_count))

    def open_replicate(index: int) -> None:
        if index == _CUSTOM_INDEX:
            hint = f"From 0 to {study.replicate_count - 1:,}"
            owner.app.push_screen(Prompt("Which replicate?", hint, "0", open_typed_index))
        else:
            replicate = Replicate(run.scenario, index, cell_index, method_index)
            data_source = GeneratedSource(replicate, results)
            owner.post_message(OpenInStepper(data_source, starts_at_end=True))

    index_by_label = {"A typical one": results.find_typical_replicate(cell_index, method_index)}
    for kind, label in _EXTREME_LABELS.items():
        index_by_label[label] = accumulator.get_extreme_replicate(kind)
    options = {
        f"{label:<44}{'none so far' if index is None else f'replicate {index}'}": index
        for label, index in index_by_label.items()
    }
    descriptions = [
        describe_cell(study.cells[cell_index], study.data_axes),
        study.method_labels[method_index],
    ]
    title = f"Open a replicate: {', '.join(filter(None, descriptions))}"
    return Picker(title, options | {"Any, by its number…": _CUSTOM_INDEX}, open_replicate)


def _parse_replicate_index(text: str, replicate_count: int) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isdecimal() and len(digits) < 20 and int(digits) < replicate_count):
        raise InputError(
            f'The replicate must be an integer from 0 to {replicate_count - 1:,}, got "{text}".'
        )
    return int(digits)
