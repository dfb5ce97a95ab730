"""The environment, Hypothesis profile and fixtures that all tests share."""

import gc
import os
import sys
from pathlib import Path

# The reference computations fit thousands of small models, for which threads are only overhead.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# The expected output contains Unicode characters, regardless of the inherited locale.
os.environ["LC_ALL"] = "C.UTF-8"

import pytest
from command import CommandResult
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("STEPAWAY_EXAMPLES", 40)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

WORKED_EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "shared" / "worked-examples"

# With many libraries loaded, frequent garbage collection takes a large fraction of the run time.
gc.set_threshold(50_000, 50, 50)


@pytest.fixture(autouse=True)
def isolated_directories(tmp_path, monkeypatch):
    """Give the test a temporary working directory and data directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPAWAY_DATA", str(tmp_path / "data"))


@pytest.fixture(scope="session")
def compiled():
    """Compile all kernel builds once per test run."""
    from stepaway.engine.jit.builds import ALL_BUILDS
    from stepaway.engine.jit.compiler import ensure_compiled

    ensure_compiled(ALL_BUILDS, lambda: True)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Return a function that runs the CLI in this process and returns a `CommandResult`."""
    from stepaway.cli.main import main

    def run_cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["stepaway", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_cli


@pytest.fixture
def worked_examples():
    """Return the directory of worked examples, or skip the test if it does not exist."""
    if not WORKED_EXAMPLES_DIRECTORY.is_dir():
        pytest.skip("the worked-examples directory does not exist next to the checkout")
    return WORKED_EXAMPLES_DIRECTORY
