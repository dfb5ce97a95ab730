"""Tests of resuming, extending and rejecting run files, and of recovery from failures."""

import os
import random
import resource
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from command import count_saved_replicates, spawn_cli, wait_until
from problems import snapshot_accumulator

import stepaway
from stepaway import InputError
from stepaway.api.runs import BatchJob, override_replicate_count
from stepaway.engine.store import run_file, run_writer
from stepaway.engine.store.locking import hold_write_lock

pytestmark = pytest.mark.usefixtures("compiled")

RUN_PATH = Path("run.sqlite")
GRID_SCENARIO = stepaway.make_scenario(
    data={"candidates": [8, 20]}, method=[{}, {"name": "=bic", "criterion": "bic"}]
)
LONG_RUN_ARGUMENTS = ("run", "smith-2018", "--replicates", "1e9", "--workers", 1, "--out", RUN_PATH)


def assert_runs_identical(actual, expected):
    assert actual.render("json") == expected.render("json")
    cell_pairs = zip(actual.results.cells, expected.results.cells, strict=True)
    for cell_index, (actual_cell, expected_cell) in enumerate(cell_pairs):
        expected_snapshot = snapshot_accumulator(expected_cell.accumulator)
        assert snapshot_accumulator(actual_cell.accumulator) == expected_snapshot
        np.testing.assert_array_equal(
            actual.results.load_retained_outcomes(cell_index),
            expected.results.load_retained_outcomes(cell_index),
        )


def run_until_stopped(scenario, replicate_count, stop_count, **output_paths):
    """Start a run of `replicate_count` replicates, and stop it once `stop_count` are complete."""
    job = BatchJob(override_replicate_count(scenario, replicate_count), **output_paths)
    return job.run_batch(
        lambda progress: progress.completed_count >= stop_count and job.stop_event.set()
    )


def assert_resumes_exactly():
    replicate_count = count_saved_replicates(RUN_PATH) + 300
    resumed_run = stepaway.run("smith-2018", replicates=replicate_count, out=RUN_PATH)
    assert_runs_identical(resumed_run, stepaway.run("smith-2018", replicates=replicate_count))


def test_resumed_and_extended_run_matches_an_uninterrupted_run():
    assert not run_until_stopped(GRID_SCENARIO, 11_000, 50, out=RUN_PATH).complete
    assert "Partial" in stepaway.open_run(RUN_PATH).render()
    stepaway.run(GRID_SCENARIO, replicates=11_000, out=RUN_PATH, workers=1)
    stepaway.run(GRID_SCENARIO, replicates=12_345, out=RUN_PATH, workers=3)
    assert_runs_identical(
        stepaway.open_run(RUN_PATH), stepaway.run(GRID_SCENARIO, replicates=12_345)
    )
    assert [path.name for path in Path().glob("run*")] == [RUN_PATH.name]


def test_run_file_size_is_bounded():
    stepaway.run("income", replicates=10_000, out=RUN_PATH)
    size = RUN_PATH.stat().st_size
    stepaway.run("income", replicates=60_000, out=RUN_PATH)
    assert RUN_PATH.stat().st_size < 1.02 * size


def test_requesting_fewer_replicates_leaves_the_run_file_unchanged():
    stepaway.run(GRID_SCENARIO, replicates=300, out=RUN_PATH)
    original_bytes = RUN_PATH.read_bytes()
    assert_runs_identical(
        stepaway.run(GRID_SCENARIO, replicates=100, out=RUN_PATH),
        stepaway.run(GRID_SCENARIO, replicates=100),
    )
    assert RUN_PATH.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("suffix", "read_table"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)]
)
def test_rows_file_of_an_interrupted_run_matches_an_uninterrupted_run(suffix, read_table):
    expected_path = Path(f"uninterrupted.{suffix}")
    rows_path = Path(f"interrupted.{suffix}")
    run = stepaway.run(GRID_SCENARIO, replicates=9_000, rows=expected_path)
    stepaway.run(GRID_SCENARIO, replicates=40, out=RUN_PATH)  # The run starts without a rows file.
    run_until_stopped(GRID_SCENARIO, 9_000, 500, out=RUN_PATH, rows=rows_path)
    checkpoint_bytes = RUN_PATH.read_bytes()
    run_until_stopped(
        GRID_SCENARIO, 9_000, count_saved_replicates(RUN_PATH) + 500, out=RUN_PATH, rows=rows_path
    )
    # Simulate a crash: the rows file is ahead of the run file, and its last row is truncated.
    RUN_PATH.write_bytes(checkpoint_bytes)
    appended_path = Path(f"{rows_path}.partial") if suffix == "parquet" else rows_path
    with appended_path.open("ab") as file:
        file.truncate(max(file.tell() - 5, 0))
    assert_runs_identical(
        stepaway.run(GRID_SCENARIO, replicates=9_000, out=RUN_PATH, rows=rows_path), run
    )
    rows = read_table(rows_path)
    pd.testing.assert_frame_equal(rows, read_table(expected_path))
    assert set(rows.method) == {"forward", "'=bic" if suffix == "csv" else "=bic"}
    forward_rows = rows[(rows.candidates == 20) & (rows.method == "forward")]
    assert list(forward_rows.replicate) == list(range(9_000))
    assert forward_rows.rmse_out.mean() == pytest.approx(
        run.results.get_accumulator(1, 0).estimate_metric("rmse_out").value
    )


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_rows_file_is_not_overwritten_by_a_different_or_shorter_run(name):
    rows_path = Path(name)
    rows_path.write_text("user content")
    with pytest.raises(InputError, match="left as it is"):
        stepaway.run(GRID_SCENARIO, replicates=50, out=RUN_PATH, rows=rows_path)
    assert rows_path.read_text() == "user content"
    rows_path.unlink()
    stepaway.run(GRID_SCENARIO, replicates=50, out=RUN_PATH, rows=rows_path)
    original_bytes = rows_path.read_bytes()
    stepaway.run(GRID_SCENARIO, replicates=50, out=RUN_PATH, rows=rows_path)
    for scenario, replicate_count, out in [
        (GRID_SCENARIO, 10, RUN_PATH),
        ("cycling", 50, "other.sqlite"),
    ]:
        with pytest.raises(InputError, match="left as it is"):
            stepaway.run(scenario, replicates=replicate_count, out=out, rows=rows_path)
    with hold_write_lock(rows_path), pytest.raises(InputError, match="another run"):
        stepaway.run(GRID_SCENARIO, replicates=60, out=RUN_PATH, rows=rows_path)
    assert rows_path.read_bytes() == original_bytes
    run_until_stopped(GRID_SCENARIO, 10**7, 200, out=RUN_PATH, rows=rows_path)
    assert rows_path.read_bytes().startswith(original_bytes)


def assert_run_rejected(message_pattern, scenario=GRID_SCENARIO):
    original_bytes = RUN_PATH.read_bytes()
    with pytest.raises(InputError, match=message_pattern):
        stepaway.run(scenario, replicates=200, out=RUN_PATH)
    assert RUN_PATH.read_bytes() == original_bytes


def test_run_file_of_a_different_scenario_or_seed_is_rejected():
    stepaway.run("cycling", replicates=100, out=RUN_PATH)
    for settings in ({"seed": 7}, {"method.enter": 0.2}, {"data.holdout": 50}):
        assert_run_rejected("another scenario or seed", stepaway.load_scenario("cycling", settings))


def test_run_file_of_a_different_engine_version_is_readable_but_not_resumable(monkeypatch):
    stepaway.run(GRID_SCENARIO, replicates=100, out=RUN_PATH)
    monkeypatch.setattr(run_writer, "ENGINE_VERSION", 99)
    assert_run_rejected("engine gives other numbers")
    assert stepaway.open_run(RUN_PATH).complete


def test_run_file_is_rejected_if_numpy_random_streams_have_changed(monkeypatch):
    stepaway.run(GRID_SCENARIO, replicates=100, out=RUN_PATH)
    monkeypatch.setattr(np.random, "PCG64", np.random.PCG64DXSM)
    assert_run_rejected("libraries that give other numbers")


def test_unrelated_truncated_and_newer_run_files_are_rejected():
    RUN_PATH.write_text("user content")
    assert_run_rejected("not a stepaway run file")
    RUN_PATH.unlink()
    with closing(sqlite3.connect(RUN_PATH)) as connection:
        connection.execute("CREATE TABLE notes (text)")
    assert_run_rejected("not a stepaway run file")
    RUN_PATH.unlink()
    stepaway.run(GRID_SCENARIO, replicates=100, out=RUN_PATH)
    original_bytes = RUN_PATH.read_bytes()
    RUN_PATH.write_bytes(original_bytes[: len(original_bytes) // 2])
    assert_run_rejected("damaged")
    RUN_PATH.write_bytes(original_bytes)
    with closing(sqlite3.connect(RUN_PATH)) as connection:
        connection.execute("PRAGMA user_version = 99")
    assert_run_rejected("newer stepaway")


def test_bit_flip_in_a_run_file_is_detected_or_leaves_results_unchanged():
    expected = stepaway.run("cycling", replicates=100, out=RUN_PATH)
    original_bytes = RUN_PATH.read_bytes()
    nonzero_offsets = [offset for offset, byte in enumerate(original_bytes) if byte]
    for offset in random.Random(0).sample(nonzero_offsets, 150):
        corrupted_bytes = bytearray(original_bytes)
        corrupted_bytes[offset] ^= 4
        RUN_PATH.write_bytes(corrupted_bytes)
        with suppress(InputError):
            assert_runs_identical(stepaway.open_run(RUN_PATH), expected)


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_saved_replicates_survive_a_signal(signal_name):
    with spawn_cli(
        *LONG_RUN_ARGUMENTS, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        saved_count = wait_until(lambda: count_saved_replicates(RUN_PATH))
        process.send_signal(signal.Signals[signal_name])
        stdout, stderr = process.communicate()
    assert process.returncode == (-9 if signal_name == "SIGKILL" else 130)
    assert stdout == ""
    assert "Traceback" not in stderr
    assert count_saved_replicates(RUN_PATH) >= saved_count
    assert_resumes_exactly()


def test_run_under_nohup_ignores_sighup_and_allows_readers_but_no_second_writer(cli):
    with spawn_cli(*LONG_RUN_ARGUMENTS, prefix=["nohup"]) as process:
        wait_until(lambda: count_saved_replicates(RUN_PATH))
        process.send_signal(signal.SIGHUP)
        saved_count = count_saved_replicates(RUN_PATH)
        second_writer = cli(*LONG_RUN_ARGUMENTS)
        report = cli("report", RUN_PATH)
        wait_until(lambda: count_saved_replicates(RUN_PATH) > saved_count)
        assert run_file.read_run_info(RUN_PATH).is_running
        process.terminate()
    assert second_writer.code == 2
    assert "being written by another run" in second_writer.err
    assert "Partial" in report.out


def test_report_follow_prints_the_complete_result(cli):
    with spawn_cli("run", "smith-2018", "--replicates", 30_000, "--workers", 1, "--out", RUN_PATH):
        wait_until(lambda: RUN_PATH.exists() and count_saved_replicates(RUN_PATH))
        assert (
            cli("report", RUN_PATH, "--follow", "--format", "json").json[0]["replicates"] == 30_000
        )


def test_killed_run_leaves_no_worker_processes():
    with spawn_cli(*LONG_RUN_ARGUMENTS, "--set", "method.procedure=trees") as process:
        wait_until(lambda: count_saved_replicates(RUN_PATH))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()

    def has_exited(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert workers
    wait_until(lambda: all(map(has_exited, workers)))


def test_write_failure_is_reported_and_keeps_saved_replicates():
    stepaway.run("smith-2018", replicates=200, out=RUN_PATH)
    size_limit = RUN_PATH.stat().st_size + 50_000
    with spawn_cli(
        *LONG_RUN_ARGUMENTS,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit)),
    ) as process:
        _, stderr = process.communicate()
    assert process.returncode == 1
    assert "Could not save" in stderr
    assert "Traceback" not in stderr
    assert count_saved_replicates(RUN_PATH) >= 200
    assert_resumes_exactly()


@pytest.mark.parametrize("command", ["run", "trace"])
def test_job_too_large_for_memory_is_rejected(command):
    size_options = ("--set", "data.candidates=10000", "--set", "data.observations=10000")
    with spawn_cli(
        command,
        "smith-2018",
        *size_options,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    ) as process:
        _, stderr = process.communicate()
    assert process.returncode == 2
    assert "GB of memory" in stderr


def test_cluster_results_match_a_local_run_after_a_worker_is_killed():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        pids_to_kill = list(client.run(os.getpid).values())[:1]

        def kill_worker(progress):
            if progress.completed_count > 2_000 and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

        scenario = override_replicate_count(GRID_SCENARIO, 30_000)
        run = BatchJob(scenario, scheduler=cluster.scheduler_address).run_batch(kill_worker)
    assert not pids_to_kill
    assert_runs_identical(run, stepaway.run(GRID_SCENARIO, replicates=30_000))
