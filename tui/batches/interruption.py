"""Record and describe the batches and audits that were active when the app exited."""

from collections.abc import Sequence
from contextlib import suppress

from stepaway.engine.errors import StepawayError
from stepaway.engine.store.run_file import RunInfo, read_run_info
from stepaway.teaching.progress_file import edit_progress
from stepaway.tui.batches.tasks import ListedTask
from stepaway.tui.launch_offer import describe_saved_run


def record_interrupted_tasks(tasks: Sequence[ListedTask]) -> list[str]:
    """Store the run files of the stopped `tasks` for the next launch to offer.

    Return the sentences that tell the user what is saved. They are read from the files.
    """
    sentences = []
    paths = []
    for task in tasks:
        if run_info := _read_saved_run(task):
            sentences.append(describe_saved_run(run_info))
            if run_info.completed_count < run_info.total_count:
                paths.append(str(run_info.path))
        elif task.path:
            sentences.append(f"The batch {task.name} was stopped before any of it was saved.")
        elif task.state != "done":
            sentences.append(f"The audit of {task.name} was stopped, and is not saved.")
    if paths:
        with edit_progress() as progress:
            progress.interrupted_runs = list(dict.fromkeys([*paths, *progress.interrupted_runs]))
        sentences.append(f"Start stepaway again to resume {'it' if len(paths) == 1 else 'them'}.")
    return sentences


def _read_saved_run(task: ListedTask) -> RunInfo | None:
    """Return the run in the file of `task`, or None if there is none with its replicate count."""
    if task.path:
        with suppress(StepawayError, OSError):  # a queued task has no file yet
            run_info = read_run_info(task.path)
            if run_info.total_count == task.progress.total_count:
                return run_info
    return None
