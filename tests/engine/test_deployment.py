"""Tests of multithreading, clusters, the shared compilation cache and memory estimates."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from problems import make_study, snapshot_accumulator

import stepaway
from stepaway.api.runs import BatchJob, override_replicate_count
from stepaway.engine.batch.chunk import simulate_outcomes
from stepaway.engine.batch.plan import ChunkPlanner
from stepaway.engine.families import FAMILIES
from stepaway.engine.jit import compiler
from stepaway.engine.machine import estimate_selection_bytes
from stepaway.engine.methods.selector import allocate_selector


@pytest.mark.parametrize("overhead_seconds", [0.0, 0.09])
def test_chunk_size_grows_regardless_of_fixed_overhead(overhead_seconds):
    planner = ChunkPlanner(make_study(10**9), [0], [0])
    for _ in range(14):
        cell_group, _, chunk_size = planner.pop_next_chunk(16)
        planner.record_duration(cell_group, chunk_size, overhead_seconds + chunk_size * 1e-6)
    assert chunk_size > 8000


def test_logistic_lasso_outcomes_are_identical_on_concurrent_threads():
    study = make_study(methods=[{"procedure": "lasso"}], response="logistic", candidates=12)
    serial = [simulate_outcomes(study, start_index, 2) for start_index in range(4)]
    with ThreadPoolExecutor(4) as pool:
        parallel = list(
            pool.map(lambda start_index: simulate_outcomes(study, start_index, 2), range(4))
        )
    np.testing.assert_array_equal(serial, parallel)


@pytest.mark.usefixtures("compiled")
def test_cluster_without_workers_reports_waiting_and_runs_once_a_worker_joins():
    from distributed import LocalCluster

    scenario = override_replicate_count(stepaway.load_scenario("cycling"), 500)
    wait_messages = []
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    with LocalCluster(n_workers=0, threads_per_worker=2, **options) as cluster:

        def add_worker_when_waiting(progress):
            wait_messages.append(progress.wait_message)
            if progress.wait_message:
                cluster.scale(1)

        run = BatchJob(scenario, scheduler=cluster.scheduler_address).run_batch(
            add_worker_when_waiting
        )
    assert any("has no workers" in message for message in wait_messages)
    expected = snapshot_accumulator(stepaway.run(scenario).results.cells[0].accumulator)
    assert snapshot_accumulator(run.results.cells[0].accumulator) == expected


def test_cache_key_depends_on_the_engine_source_and_the_cpu(monkeypatch, tmp_path):
    from llvmlite import binding

    engine_copy = shutil.copytree(compiler._ENGINE_DIRECTORY, tmp_path / "engine")
    monkeypatch.setattr(compiler, "_ENGINE_DIRECTORY", engine_copy)
    cache_keys = [compiler.compute_cache_key(), compiler.compute_cache_key()]
    (tmp_path / "engine/audit/new.py").write_text("# a new kernel")
    cache_keys.append(compiler.compute_cache_key())
    monkeypatch.setattr(binding, "get_host_cpu_name", lambda: "another")
    assert len({*cache_keys, compiler.compute_cache_key()}) == 3


@pytest.mark.usefixtures("compiled")
def test_symlinked_installation_reuses_the_compiled_cache(tmp_path):
    package_link = tmp_path / "stepaway"
    package_link.symlink_to(compiler._ENGINE_DIRECTORY.parent / "stepaway")
    script = (
        "from stepaway.engine.jit import compiler\n"
        "build = compiler.Build('linear', 'batch')\n"
        "assert compiler.is_compiled(build)\n"
        "directory = compiler.get_cache_directory() / 'linear-batch'\n"
        "original_files = sorted(directory.rglob('*'))\n"
        "assert compiler.get_entry_point(build)\n"
        "print(compiler.__file__, sorted(directory.rglob('*')) == original_files)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == [str(package_link / "engine/jit/compiler.py"), "True"]


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize(("row_count", "column_count"), [(1000, 1000), (5000, 200), (200, 5000)])
def test_memory_estimate_matches_the_peak_allocation_of_a_selector(family, row_count, column_count):
    tracemalloc.start()
    allocate_selector([1] * column_count, row_count, family)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak_bytes / estimate_selection_bytes(row_count, column_count, family) < 1.1
