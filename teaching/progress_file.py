"""Store the learner's progress and the unfinished batches between launches of the app."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, NonNegativeInt, ValidationError

from stepaway.engine.errors import InputError
from stepaway.engine.files import write_text
from stepaway.scenarios.catalogue import get_data_directory


class LessonProgress(BaseModel):
    """The learner's progress in one lesson."""

    page: NonNegativeInt = 0  # the index of the last page viewed
    finished: bool = False
    predictions: dict[str, bool] = {}  # whether the first answer to each question was correct


class LearnerProgress(BaseModel):
    """The contents of progress.json."""

    format: Literal[1] = 1
    lessons: dict[str, LessonProgress] = {}  # by `Lesson.key`
    welcomed: bool = False  # whether a launch has shown the welcome
    interrupted_runs: list[str] = []  # the run files for the next launch to offer to resume
    blind_scored_rounds: NonNegativeInt = 0
    blind_points: NonNegativeInt = 0  # the sum of those rounds' scores, each from 0 to 100
    # Blind mode's counts from releases up to 0.4. They are preserved, but not shown or updated.
    blind_rounds: NonNegativeInt = 0
    blind_right: NonNegativeInt = 0  # terms classified correctly
    blind_judged: NonNegativeInt = 0  # terms classified in all

    @property
    def is_new_user(self) -> bool:
        """Whether the user has not been welcomed, opened a lesson or played a blind round."""
        return not (self.welcomed or self.lessons or self.blind_scored_rounds or self.blind_rounds)

    def get_lesson_progress(self, key: str) -> LessonProgress:
        """Return the progress in lesson `key`, adding an empty record if there is none."""
        return self.lessons.setdefault(key, LessonProgress())


def load_progress() -> LearnerProgress:
    """Return the stored progress, or empty progress if the file is missing or unreadable."""
    return _read_progress_file() or LearnerProgress()


@contextmanager
def edit_progress() -> Iterator[LearnerProgress]:
    """Yield the stored progress, and save it if the block changes it.

    The file is read each time, since another instance of the app may have changed it. An unreadable
    file is never overwritten.
    """
    progress = _read_progress_file()
    original = progress and progress.model_copy(deep=True)
    yield progress or LearnerProgress(welcomed=True)  # an unreadable file is not a first launch
    if progress and progress != original:
        with suppress(OSError, InputError):  # a read-only disk must not interrupt a lesson
            _get_progress_path().parent.mkdir(parents=True, exist_ok=True)
            write_text(_get_progress_path(), [progress.model_dump_json(indent=1)], force=True)


def _get_progress_path() -> Path:
    return get_data_directory("progress.json")


def _read_progress_file() -> LearnerProgress | None:
    """Return the stored progress: empty if there is no file, and None if it is unreadable."""
    try:
        return LearnerProgress.model_validate_json(_get_progress_path().read_bytes())
    except FileNotFoundError:
        return LearnerProgress()
    except OSError, ValidationError:
        return None
