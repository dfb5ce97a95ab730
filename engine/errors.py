"""User-facing errors, which the app shows in a dialog and the command line prints to stderr."""

from collections.abc import Iterable
from difflib import get_close_matches


class StepawayError(Exception):
    """An operation failed. The message is written for users, and `title` heads its dialog."""

    title = "That did not work"


class InputError(StepawayError, ValueError):
    """The user's input is invalid, and nothing was modified."""

    title = "Please check the input"


class OutputExistsError(InputError):
    """An existing file would be overwritten. Each interface has its own option to force that."""


def format_error(error: Exception) -> str:
    """Return a user-facing message for `error`, prefixed by its class name if it is unexpected."""
    if isinstance(error, MemoryError):
        return "Memory ran out. Use fewer rows, candidates or workers."
    is_expected = isinstance(error, StepawayError | OSError)
    return str(error) if is_expected else f"{type(error).__name__}: {error}"


def suggest_spelling(word: str, choices: Iterable[str]) -> str:
    """Return ' Did you mean "…"?' for the choice closest to `word`, or "" if none is close."""
    choice_by_casefold = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), choice_by_casefold, n=1)
    return f' Did you mean "{choice_by_casefold[matches[0]]}"?' if matches else ""
