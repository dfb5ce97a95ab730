"""Prompt for a file name and export to it. The name's suffix selects the format."""

import os
import re
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from textual.app import App

from stepaway.engine.errors import InputError, StepawayError
from stepaway.engine.files import write_text
from stepaway.engine.text import sanitise_line
from stepaway.reports.document import Report
from stepaway.tui.widgets.dialogs import ErrorDialog, Prompt
lazy from stepaway.reports.formats.rendering import FORMAT_BY_SUFFIX, render_chunks

type WritersBySuffix = Mapping[str, Callable[[Path], object]]

_NOTICE_DELAY_SECONDS = 1  # a slower export shows a "Writing" notification


def make_report_writers(build_report: Callable[[str], Report]) -> WritersBySuffix:
    """Return a writer for each report format. `build_report` receives the format's name."""

    def write_report(path: Path) -> None:
        format_name = FORMAT_BY_SUFFIX[path.suffix.lower()]
        write_text(path, render_chunks(build_report(format_name), format_name))

    return dict.fromkeys(FORMAT_BY_SUFFIX, write_report)


def make_export_prompt(
    app: App[None], title: str, file_name: str, writers: WritersBySuffix, directory: Path = Path()
) -> Prompt:
    """Return a prompt for a new file's path, which suggests `file_name` in `directory`.

    The writer for the path's suffix runs on a worker thread. No existing file is replaced.
    """
    suffixes = ", ".join(writers)

    def write_file(path: Path) -> None:
        notice_timer = threading.Timer(
            _NOTICE_DELAY_SECONDS,
            app.notify,
            [sanitise_line(f"Writing {path}…")],
            {"markup": False},
        )
        notice_timer.daemon = True
        notice_timer.start()
        try:
            writers[path.suffix.lower()](path)
            app.notify(sanitise_line(f"Saved {path.absolute()}"), markup=False)
        except StepawayError as error:
            app.call_from_thread(app.push_screen, ErrorDialog(error))
        finally:
            notice_timer.cancel()

    def start_export(text: str) -> None:
        path = Path(os.path.expanduser(text))
        if path.suffix.lower() not in writers:
            raise InputError(f'The file name must end in {suffixes}, got "{text}".')
        if os.path.lexists(path):
            raise InputError(f"{path} exists already. Choose another name.")
        if not os.path.isdir(path.parent):
            raise InputError(f"The directory {path.parent} does not exist.")
        app.run_worker(lambda: write_file(path), thread=True)

    suggested_path = _find_unused_path(directory, file_name)
    return Prompt(title, f"File name, ending in {suffixes}", str(suggested_path), start_export)


def _find_unused_path(directory: Path, file_name: str) -> Path:
    """Return `file_name` in `directory`, with hyphens for punctuation and -2, -3… if it exists."""
    safe_name = re.sub(r"[^\w.]+", "-", file_name).replace("-.", ".").strip("-")
    stem, suffix = os.path.splitext(safe_name)
    path = directory / safe_name
    number = 1
    while os.path.lexists(path):
        number += 1
        path = directory / f"{stem}-{number}{suffix}"
    return path
