"""What a launch offers above its first screen: lesson 1, or to resume interrupted batches."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from stepaway.engine.errors import StepawayError
from stepaway.teaching.progress_file import edit_progress
lazy from stepaway.engine.store.run_file import RunInfo, read_run_info


class LaunchOffer(NamedTuple):
    """Text that is shown until the first key. Enter resumes `runs`, or else opens lesson 1."""

    title: str
    text: str
    key_hints: str
    runs: tuple[RunInfo, ...] = ()


_WELCOME_OFFER = LaunchOffer(
    "Welcome to stepaway",
    "Stepwise regression builds a model by adding or removing one variable at a time. Here it "
    "runs on simulated data, so you can see when it picks variables that have no real effect.",
    "Press enter to start lesson 1, or the right arrow to watch the first step.",
)


def take_launch_offer(can_welcome: bool) -> LaunchOffer | None:
    """Return this launch's offer, if it has one, and record that it must not be repeated.

    A new user is welcomed only if `can_welcome`.
    """
    with edit_progress() as progress:
        runs = _read_resumable_runs(progress.interrupted_runs)
        progress.interrupted_runs = []
        if runs:
            return _make_resume_offer(runs)
        if can_welcome and progress.is_new_user:
            progress.welcomed = True
            return _WELCOME_OFFER
    return None


def _read_resumable_runs(paths: list[str]) -> tuple[RunInfo, ...]:
    """Return the runs at `paths` that are incomplete and that no process is writing."""
    runs = []
    for path in paths:
        with suppress(StepawayError, OSError):  # deleted or damaged since the last launch
            run_info = read_run_info(Path(path))
            if run_info.completed_count < run_info.total_count and not run_info.is_running:
                runs.append(run_info)
    return tuple(runs)


def _make_resume_offer(runs: tuple[RunInfo, ...]) -> LaunchOffer:
    if len(runs) > 1:
        return LaunchOffer(
            "Unfinished batches",
            f"{len(runs)} batches were saved before they finished.",
            "Press enter to resume them. Any other key leaves them in the Batches tab.",
            runs,
        )
    return LaunchOffer(
        "Unfinished batch",
        describe_saved_run(runs[0]),
        "Press enter to resume it. Any other key leaves it in the Batches tab.",
        runs,
    )


def describe_saved_run(run_info: RunInfo) -> str:
    """Return a sentence that names a batch and says how much of it is in its run file."""
    return (
        f"The batch {run_info.scenario['name']} is saved, with {run_info.completed_count:,} of "
        f"{run_info.total_count:,} replicates done."
    )
