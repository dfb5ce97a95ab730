"""Tests that user files are overwritten only with --force, and that a run locates its outputs."""

import os
import shutil
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from command import count_saved_replicates, spawn_cli, wait_until

import stepaway
from stepaway import InputError
from stepaway.api.runs import BatchJob, override_replicate_count
from stepaway.engine.aggregation import retained
from stepaway.engine.store import database
from stepaway.engine.store.run_file import read_run_info

pytestmark = pytest.mark.usefixtures("compiled")

RUN_PATH = Path("run.sqlite")
USER_CONTENT = "user content"
SCENARIO = stepaway.make_scenario(data={"candidates": 8, "centre": [False, True]})


def run_until_stopped(**output_paths):
    """Start a long run, and stop it after more than 100 replicates."""
    job = BatchJob(override_replicate_count(SCENARIO, 10**7), **output_paths)
    return job.run_batch(lambda progress: progress.completed_count > 100 and job.stop_event.set())


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("f.csv", "trace cycling --save-data f.csv"),
        ("f.svg", "report cycling --plot f.svg"),
        ("f.toml", "new f.toml"),
        ("f.csv", "run cycling --replicates 9 --out a.sqlite --rows f.csv"),
        ("f.parquet", "run cycling --replicates 9 --out a.sqlite --rows f.parquet"),
        ("f.parquet.partial", "run cycling --replicates 9 --out a.sqlite --rows f.parquet"),
        ("f.sqlite", "run cycling --replicates 9 --out f.sqlite"),
    ],
)
def test_existing_output_file_is_overwritten_only_with_force(cli, name, command):
    cli("run", "cycling", "--replicates", 9)
    Path(name).write_text(USER_CONTENT)
    result = cli(*command.split())
    assert result.code == 2
    assert "--force" in result.err
    assert Path(name).read_text() == USER_CONTENT
    assert cli(*command.split(), "--force").code == 0
    assert not Path(name).exists() or Path(name).read_bytes() != USER_CONTENT.encode()
    assert not list(Path().glob(".*stepaway*"))


def test_force_resumes_a_run_of_the_same_study():
    run_until_stopped(out=RUN_PATH)
    notes = []
    job = BatchJob(override_replicate_count(SCENARIO, 10**7), out=RUN_PATH, force=True)
    job.run_batch(lambda progress: job.stop_event.set(), notes.append)
    assert notes[0].startswith("Resuming from")


def test_files_with_similar_names_are_not_modified():
    names = ["run.sqlite.lock", "f.parquet.lock", "f.parquet.new"]
    for name in names:
        Path(name).write_text(USER_CONTENT)
    stepaway.run(SCENARIO, replicates=9, out=RUN_PATH, rows="f.parquet")
    assert [Path(name).read_text() for name in names] == [USER_CONTENT] * 3


def test_second_run_does_not_overwrite_the_parquet_spool_of_the_first():
    run_until_stopped(out=RUN_PATH, rows=Path("f.parquet"))
    spool_bytes = Path("f.parquet.partial").read_bytes()
    with pytest.raises(InputError, match="left as it is"):
        stepaway.run("cycling", replicates=9, out="other.sqlite", rows="f.parquet")
    assert Path("f.parquet.partial").read_bytes() == spool_bytes != b""


def test_csv_rows_file_edited_by_the_user_is_overwritten_only_with_force():
    rows_path = Path("rows.csv")
    stepaway.run(SCENARIO, replicates=20, out=RUN_PATH, rows=rows_path)
    edited_text = rows_path.read_text() + "# my note\n"
    rows_path.write_text(edited_text)
    stepaway.run(SCENARIO, replicates=20, out=RUN_PATH, rows=rows_path)
    with pytest.raises(InputError, match="did not write"):
        stepaway.run(SCENARIO, replicates=30, out=RUN_PATH, rows=rows_path)
    assert rows_path.read_text() == edited_text
    stepaway.run(SCENARIO, replicates=30, out=RUN_PATH, rows=rows_path, force=True)
    stepaway.run(SCENARIO, replicates=30, rows="expected.csv")
    assert rows_path.read_text() == Path("expected.csv").read_text()


def test_parquet_rows_file_edited_by_the_user_is_not_extended():
    import pyarrow.parquet

    stepaway.run(SCENARIO, replicates=20, out=RUN_PATH, rows="f.parquet")
    table = pyarrow.parquet.read_table("f.parquet")
    pyarrow.parquet.write_table(table.append_column("user_column", table["cell"]), "f.parquet")
    with pytest.raises(InputError, match="did not write"):
        stepaway.run(SCENARIO, replicates=30, out=RUN_PATH, rows="f.parquet")


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_run_and_rows_files_resume_after_their_directory_is_renamed(name):
    Path("old").mkdir()
    run_until_stopped(out=Path("old", RUN_PATH), rows=Path("old", name))
    directory = Path("old").rename("new #1?")
    notes = []
    replicate_count = count_saved_replicates(directory / RUN_PATH) + 10
    scenario = override_replicate_count(SCENARIO, replicate_count)
    job = BatchJob(scenario, out=directory / RUN_PATH, rows=directory / name)
    assert job.run_batch(on_note=notes.append).complete
    read_table = pd.read_csv if name.endswith("csv") else pd.read_parquet
    assert read_table(directory / name).replicate[::2].tolist() == list(range(replicate_count))


def test_csv_booleans_are_uppercase_for_r():
    run = stepaway.run(SCENARIO, replicates=3, rows="rows.csv")
    assert ",TRUE," in run.render("csv")
    assert pd.read_csv("rows.csv").centre.tolist() == [False, True] * 3
    assert "TRUE" in Path("rows.csv").read_text()


def test_report_finds_the_run_of_a_scenario_with_a_non_ascii_name(cli):
    for name, candidate_count in (("опыт", 8), ("研究", 9)):
        Path(f"{name}.toml").write_text(f"replicates = 5\ndata.candidates = {candidate_count}")
        cli("run", f"{name}.toml")
    for source in ("опыт.toml", "опыт"):
        assert cli("report", source, "--format", "json").json[0]["candidates"] == 8
    Path("другой.toml").write_text("replicates = 5")
    assert "no run of другой.toml yet" in cli("report", "другой.toml").err


def test_report_applies_edited_presentation_and_warns_about_edited_data_settings(cli):
    scenario = Path("study.toml")
    scenario.write_text('title = "First"\nreplicates = 5')
    cli("run", scenario)
    scenario.write_text('title = "Second"\nreplicates = 5\ntable.metrics = ["steps"]')
    output = cli("report", scenario).out
    assert "Second" in output
    assert "steps" in output
    assert "other settings" not in output
    scenario.write_text("replicates = 5\ndata.candidates = 9")
    assert "other settings than study.toml has now" in cli("report", scenario).out
    assert "other settings" in cli("report", scenario, "--format", "csv").err


def test_report_follow_waits_for_a_suspended_run_and_fails_when_it_is_killed(cli, monkeypatch):
    monkeypatch.setattr("stepaway.engine.store.run_file._HEARTBEAT_TIMEOUT_SECONDS", 0)
    with spawn_cli(
        "run", "smith-2018", "--replicates", "1e9", "--workers", 1, "--out", RUN_PATH
    ) as process:
        wait_until(lambda: count_saved_replicates(RUN_PATH))
        process.send_signal(signal.SIGSTOP)
        assert read_run_info(RUN_PATH).is_running
        threading.Timer(1.2, process.kill).start()
        result = cli("report", RUN_PATH, "--follow")
        assert process.wait(0.5) == -9
    assert result.code == 1
    assert "suspended" in result.err
    assert "Partial" in result.out


@pytest.mark.parametrize("is_local", [True, False])
def test_reader_with_an_open_cursor_does_not_stall_a_run(monkeypatch, is_local):
    monkeypatch.setattr(database, "is_on_local_disk", lambda path: is_local)
    monkeypatch.setattr("stepaway.engine.batch.runner._SAVE_INTERVAL_SECONDS", 0.05)
    job = BatchJob(override_replicate_count(SCENARIO, 200_000), out=RUN_PATH)
    cursors = []
    wait_messages = set()

    def hold_read_cursor(progress):
        wait_messages.add(progress.wait_message)
        if progress.completed_count and not cursors:
            cursors.append(sqlite3.connect(RUN_PATH).execute("SELECT * FROM run"))
            cursors[0].fetchone()
        if progress.wait_message and progress.completed_count == progress.total_count:
            cursors[0].close()

    assert job.run_batch(hold_read_cursor).complete
    assert stepaway.open_run(RUN_PATH).complete
    assert any("Another program is holding" in message for message in wait_messages) == (
        not is_local
    )
    cursors[0].connection.close()


@pytest.mark.parametrize("journal_mode", ["DELETE", "WAL"])
def test_read_only_run_file_with_a_crash_journal_is_readable(journal_mode):
    stepaway.run(SCENARIO, replicates=2000, out=RUN_PATH)
    Path("read_only").mkdir()
    with closing(sqlite3.connect(RUN_PATH)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal_mode}; PRAGMA cache_size = 1")
        connection.execute("UPDATE kept SET outcomes = zeroblob(200000)")
        for path in Path().glob("run.sqlite*"):
            os.chmod(shutil.copy(path, "read_only"), 0o444)
    Path("read_only").chmod(0o555)
    command_prefix = []
    if os.geteuid() == 0:
        command_prefix = ["setpriv", "--bounding-set=-dac_override"]
        if not shutil.which("setpriv") or subprocess.call([*command_prefix, "true"]) != 0:
            pytest.skip("setpriv cannot drop CAP_DAC_OVERRIDE, so root can write read-only files")
    with spawn_cli("report", Path("read_only", RUN_PATH), prefix=command_prefix) as process:
        stdout, stderr = process.communicate()
    assert "2,000 replicates" in stdout, stderr
    assert len(list(Path("read_only").iterdir())) > 1


@pytest.mark.parametrize("out", [RUN_PATH, None])
def test_retained_outcomes_above_the_memory_limit_are_loaded_from_disk_on_demand(monkeypatch, out):
    expected = stepaway.run(SCENARIO, replicates=500).results.load_retained_outcomes(1)
    monkeypatch.setattr(retained, "_MAX_IN_MEMORY_BYTES", 0)
    runs = [stepaway.run(SCENARIO, replicates=500, out=out)]
    if out is not None:
        runs.append(stepaway.open_run(out))
    for run in runs:
        assert not any(cell.retained_chunks for cell in run.results.cells)
        assert run.results.load_retained_outcomes(1).tobytes() == expected.tobytes()
