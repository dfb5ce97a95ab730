"""Define the entry point of the `stepaway` command."""

import atexit
import gc
import os
import sys

from stepaway.engine.errors import InputError, OutputExistsError, StepawayError, format_error
lazy from stepaway.cli.commands import cli
lazy from stepaway.cli.console import print_message
lazy from stepaway.engine.files import protect_inputs
lazy from stepaway.tui.launch import launch_app


def main() -> None:
    """Configure the process and run the command in `sys.argv`.

    Exit with code 2 for invalid input, and 1 for any other expected error.
    """
    # Batches run on their own worker threads, so BLAS threads would only compete with them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # plugin discovery reads every package
    os.environ.setdefault("TEXTUAL_FPS", "500")  # a repaint must not wait for the next frame
    gc.set_threshold(200_000)  # at a threshold of 700, collection takes a tenth of start-up time
    atexit.register(gc.freeze)  # collecting the libraries' objects would delay the exit
    try:
        if sys.argv[1:]:
            with protect_inputs():
                cli(prog_name="stepaway")
        else:  # with no arguments, the app opens sooner if the parser is not imported
            launch_app()
    except (StepawayError, MemoryError, OSError) as error:
        remedy = " Or give --force to replace it." if isinstance(error, OutputExistsError) else ""
        print_message(f"stepaway: {format_error(error)}{remedy}")
        sys.exit(2 if isinstance(error, InputError) else 1)
