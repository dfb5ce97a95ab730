"""Print results to stdout, and progress and messages to stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.text import Text
lazy from rich import progress as rich_progress

from stepaway.engine.text import sanitise_lines
from stepaway.reports.document import Report
from stepaway.tui.glyphs import has_unicode_terminal, to_ascii
lazy from stepaway.engine.jit.compiler import COMPILING_MESSAGE
lazy from stepaway.engine.progress import Progress
lazy from stepaway.reports.formats.rendering import PLAIN_TEXT_WIDTH, render_chunks
lazy from stepaway.reports.formats.terminal import Line, to_lines
lazy from stepaway.reports.numbers import format_progress

_MAX_STYLED_LINES = 2000  # styling more lines takes seconds
_FIRST_PREVIEW_DELAY_SECONDS = 0.7
_PREVIEW_INTERVAL_SECONDS = 10.0
# The interval between plain progress lines doubles from the first value up to the second.
_MIN_LOG_INTERVAL_SECONDS = 2.0
_MAX_LOG_INTERVAL_SECONDS = 60.0


def print_message(message: str) -> None:
    """Print the sanitised `message` to stderr, as ASCII unless the terminal supports Unicode."""
    text = sanitise_lines(message)
    with suppress(OSError):  # the terminal may have disconnected
        print(text if has_unicode_terminal() else to_ascii(text), file=sys.stderr, flush=True)


def to_rich_text(lines: Iterable[Line]) -> Text:
    """Return `lines` as one styled text, as ASCII unless the terminal supports Unicode."""
    text = Text("\n").join(line.to_rich_text() for line in lines)
    if not has_unicode_terminal():
        text.plain = to_ascii(text.plain)
    return text


def print_report(report: Report, format: str) -> None:
    """Print `report` to stdout. "table" adapts to the terminal; other formats are always UTF-8."""
    if format != "table":
        sys.stdout.flush()
        sys.stdout.buffer.writelines(chunk.encode() for chunk in render_chunks(report, format))
    else:
        console = Console()
        lines = to_lines(report, console.width if console.is_terminal else PLAIN_TEXT_WIDTH)
        if console.is_terminal and len(lines) <= _MAX_STYLED_LINES:
            console.print(to_rich_text(lines), soft_wrap=True)
        else:
            text = "\n".join(line.plain for line in lines)
            print(text if has_unicode_terminal() else to_ascii(text))
    sys.stdout.flush()


@contextmanager
def display_progress(
    name: str, get_preview: Callable[[], str] = str
) -> Iterator[Callable[[Progress], None]]:
    """Yield a callback that shows progress on stderr: a bar on a terminal, or else periodic lines.

    While the engine compiles, the text from `get_preview` is printed periodically, unless empty.
    """
    progress_bar = rich_progress.Progress(
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(bar_width=16 if has_unicode_terminal() else 0),
        rich_progress.TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    task_id = progress_bar.add_task(to_ascii(sanitise_lines(name))[:20], status="")
    last_wait_message = ""
    log_interval = _MIN_LOG_INTERVAL_SECONDS
    interval_start = time.monotonic()
    next_preview_time = interval_start + _FIRST_PREVIEW_DELAY_SECONDS

    def update_progress(progress: Progress) -> None:
        nonlocal last_wait_message, log_interval, interval_start, next_preview_time
        wait_message = COMPILING_MESSAGE if progress.is_compiling else progress.wait_message
        if wait_message not in ("", last_wait_message):
            print_message(wait_message)
        last_wait_message = wait_message
        status = to_ascii(format_progress(progress))
        progress_bar.update(
            task_id, completed=progress.completed_count, total=progress.total_count, status=status
        )
        now = time.monotonic()
        if progress.is_compiling:
            interval_start = now
            if now > next_preview_time and (preview := get_preview()):
                next_preview_time = now + _PREVIEW_INTERVAL_SECONDS
                print_message(f"{preview} {status}")
        elif progress_bar.disable and now - interval_start > log_interval:
            log_interval = min(2 * log_interval, _MAX_LOG_INTERVAL_SECONDS)
            interval_start = now
            print_message(f"{name}: {status}")

    progress_bar.start()
    try:
        yield update_progress
    finally:
        with suppress(OSError):
            if not progress_bar.disable:
                progress_bar.stop()
