"""The rows of the Batches tab's list of runs."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.text import Text

from stepaway.engine.text import sanitise_line
from stepaway.reports.colours import Palette
from stepaway.tui.batches.differences import describe_differences
from stepaway.tui.batches.results import render_progress_line
from stepaway.tui.batches.tasks import ListedTask
from stepaway.tui.data_sources import remove_edited_suffix
from stepaway.tui.widgets.lines import fit_text_to_width

_MIN_NAME_WIDTH = 20
_MAX_NAME_WIDTH = 36


def render_run_rows(tasks: Sequence[ListedTask], palette: Palette) -> list[Text]:
    """Return each task's name and progress, with a second line if others share its name."""
    name_width = min(
        max([_MIN_NAME_WIDTH, *(cell_len(task.name) for task in tasks)]), _MAX_NAME_WIDTH
    )
    detail_by_task = _describe_similar_tasks(tasks)
    rows = []
    for task in tasks:
        row = Text(f"{fit_text_to_width(task.name, name_width)} ")
        row.append(render_progress_line(task, palette, 8))
        if detail := detail_by_task.get(task):
            row.append(f"\n  {sanitise_line(detail)}", palette.muted)
        rows.append(row)
    return rows


def _describe_similar_tasks(tasks: Sequence[ListedTask]) -> dict[ListedTask, str]:
    """Return what distinguishes each task from those with the same name, edited or not."""
    tasks_by_name: dict[str, list[ListedTask]] = {}
    for task in tasks:
        visible_name = remove_edited_suffix(task.name)[: _MAX_NAME_WIDTH - 1]
        tasks_by_name.setdefault(visible_name, []).append(task)
    detail_by_task = {}
    for group in tasks_by_name.values():
        phrases = describe_differences([task.settings for task in group])
        for task, phrase in zip(group, phrases, strict=True):
            origin = task.origin if phrases.count(phrase) > 1 else ""
            detail_by_task[task] = ", ".join(filter(None, (phrase, origin)))
    return detail_by_task
