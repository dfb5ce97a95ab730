"""Helpers to run the CLI in a subprocess, wait for it and read its results."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "stepaway"]


@dataclass
class CommandResult:
    """The exit code, standard output and standard error of a command."""

    code: int
    out: str
    err: str

    @property
    def json(self):
        """The standard output parsed as strict JSON. The exit code must be 0."""
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=_reject_json_constant)


def _reject_json_constant(name):
    raise AssertionError(f"the output contains {name}, which is not valid JSON")


def spawn_cli(*arguments, prefix=(), **options):
    """Start the CLI in a subprocess, after the words in `prefix`. `options` go to `Popen`."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([*prefix, *COMMAND, *map(str, arguments)], text=True, **pipes | options)


def wait_until(condition):
    """Poll `condition` and return its first truthy result. The timeout is about 120 seconds."""
    for _ in range(6000):
        if result := condition():
            return result
        time.sleep(0.02)
    raise AssertionError(f"timed out waiting for {condition!r}")


def count_saved_replicates(path):
    """Return the number of replicates in the run file at `path`, or 0 if it is unreadable."""
    from stepaway import InputError
    from stepaway.engine.store.run_file import read_run_info

    try:
        return read_run_info(path).completed_count
    except InputError:
        return 0
