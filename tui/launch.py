"""Launch the app, after checking that there is a terminal."""

import os
import sys
from contextlib import suppress
from typing import NoReturn

from stepaway.engine.errors import InputError
lazy from stepaway.engine.text import sanitise_line
lazy from stepaway.teaching.lessons import Lesson
lazy from stepaway.tui.app import StepawayApp
lazy from stepaway.tui.data_sources import DataSource, UserTableSource
lazy from stepaway.tui.glyphs import has_unicode_terminal, to_ascii
lazy from stepaway.tui.launch_offer import take_launch_offer


def require_terminal() -> None:
    """Raise `InputError` unless stdin, stdout and stderr are all terminals."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()):
        raise InputError(
            "The app needs a terminal, and there is none here (over SSH, use ssh -t). Without "
            "one, `stepaway trace smith-2018` prints the steps and `stepaway run smith-2018` runs "
            "a batch."
        )


def launch_app(
    ascii_only: bool = False,
    data_source: DataSource | None = None,
    lesson: Lesson | None = None,
    tab_name: str = "step",
) -> NoReturn:
    """Run `StepawayApp` with these arguments, and exit the process with its return code."""
    require_terminal()
    offer = take_launch_offer(
        can_welcome=tab_name == "step" and not isinstance(data_source, UserTableSource)
    )
    uses_ascii = ascii_only or not has_unicode_terminal()
    app = StepawayApp(data_source, lesson, tab_name, uses_ascii, offer)
    app.run_until_exit()
    with suppress(OSError):  # the terminal may have hung up
        for sentence in map(sanitise_line, app.exit_sentences):
            os.write(
                sys.stderr.fileno(), f"{to_ascii(sentence) if uses_ascii else sentence}\n".encode()
            )
    sys.exit(app.return_code)
