"""Run a study until it is complete or is stopped, and save its results periodically."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import closing
from functools import cache
from typing import Any

import numpy as np

from stepaway.engine.aggregation.results import Results
from stepaway.engine.batch.chunk import Chunk, ChunkResult, compute_max_tracked_count, run_chunk
from stepaway.engine.batch.plan import CHUNK_BYTES, ChunkPlanner
from stepaway.engine.batch.pools import (
    SCHEDULER_LOST_MESSAGE,
    ClusterPool,
    Pool,
    ProcessPool,
    ThreadPool,
    is_worker_killed,
)
from stepaway.engine.batch.shared_designs import CellGroup
from stepaway.engine.errors import StepawayError, format_error
from stepaway.engine.jit.builds import list_required_builds
from stepaway.engine.jit.compiler import ensure_compiled, estimate_compile_seconds
from stepaway.engine.machine import count_workers, estimate_replicate_bytes
from stepaway.engine.progress import Progress
from stepaway.engine.store.database import IncompatibleRunError
from stepaway.engine.store.row_layouts import CoefficientLayout, OutcomeLayout
from stepaway.engine.store.rows import RowWriter
from stepaway.engine.store.run_writer import DatabaseBusyError, RunWriter
from stepaway.engine.study import Study

_SAVE_INTERVAL_SECONDS = 1.0
_PREVIEW_BURST_SECONDS = 0.05
_MAX_PREVIEW_REPLICATES = 1000  # for each cell
_MAX_PREVIEW_VALUES = 200_000  # observations × candidates; larger replicates interpret too slowly
_NO_WORKERS_MESSAGE = "The cluster has no workers. The run goes on as soon as one joins."
_WORKERS_COMPILING_MESSAGE = (
    "No results yet. A machine compiles the engine on first use, for half a minute."
)
_PROCESS_BYTES = 300_000_000  # a worker process's libraries


class BatchRunner:
    """Submits a study's chunks to a worker pool, and merges and saves their results in order.

    While it runs, other threads may read `results` and `progress`, and set `stop_event`.
    """

    def __init__(
        self,
        study: Study,
        *,
        worker_count: int | None = None,
        scheduler_address: str | None = None,
        run_writer: RunWriter | None = None,
        row_writers: Sequence[RowWriter] = (),
        stop_event: threading.Event | None = None,
        previews: bool = False,
    ) -> None:
        """Prepare to run `study`, resuming from the results in `run_writer`.

        `worker_count` defaults to the number of cores, and `scheduler_address` is that of a Dask
        cluster. `row_writers` receive every replicate, and setting `stop_event` stops the run. With
        `previews`, interpreted replicates fill `display_results` during compilation.
        """
        self.study = study
        self.results = run_writer.saved_results if run_writer else Results.make_empty(study)
        self.progress = Progress(self.results.completed_count, self.results.total_count)
        self.stop_event = stop_event or threading.Event()
        self._requested_worker_count = worker_count
        self._scheduler_address = scheduler_address
        self._store = run_writer
        self._row_writers = row_writers
        self._max_tracked_count = compute_max_tracked_count(study)
        is_new_run = not self.results.completed_count
        is_small = all(
            cell.observations * cell.candidates <= _MAX_PREVIEW_VALUES for cell in study.cells
        )
        has_preview = previews and is_small and is_new_run
        self._preview_results = Results.make_empty(study) if has_preview else None
        # Replicates that a rows file lacks are run again, even if they are accumulated already.
        written_counts = [writer.replicate_count for writer in row_writers]
        self._next_replicate_indices = [
            min([completed_count, *written_counts])
            for completed_count in self.results.completed_counts
        ]
        self._initial_completed_count = sum(self._next_replicate_indices)
        # Finished chunks that await an earlier one, by cell group and start index.
        self._reorder_buffer: dict[tuple[CellGroup, int], ChunkResult] = {}
        self._progress_history: deque[tuple[float, int]] = deque(maxlen=50)  # time, replicates
        self._is_verified = is_new_run  # a resumed run's file is not written until it is verified
        self._start_time = time.monotonic()
        self._last_save_time = 0.0
        self._save_error_message = ""
        self._worker_wait_message = ""

    @property
    def display_results(self) -> Results:
        """The preview while it has more replicates than `results`, and then `results`.

        A preview differs in rounding, so it must never be saved or merged.
        """
        preview = self._preview_results
        if preview and preview.completed_count > self.results.completed_count:
            return preview
        return self.results

    @property
    def is_finished(self) -> bool:
        """Whether the results and every rows writer have received all replicates."""
        return min(self._next_replicate_indices) >= self.study.replicate_count

    def run_study(
        self, on_progress: Callable[[Progress], object] = lambda progress: None
    ) -> Results:
        """Run the remaining replicates, and return the results, which are partial if stopped.

        `on_progress` is called on this thread several times a second.
        """

        def report_progress(is_compiling: bool = False) -> bool:
            """Update and publish `progress`, and save if due. Return False if the run must stop."""
            if is_compiling:
                self._extend_preview()
            self._update_progress(is_compiling)
            on_progress(self.progress)
            return not self.stop_event.is_set()

        if self.is_finished:
            return self.results
        with closing(self._open_pool()) as pool:
            builds = [] if self._scheduler_address else list_required_builds(self.study)
            is_compiled = ensure_compiled(builds, lambda: report_progress(is_compiling=True))
            if is_compiled and self._verify_reproducibility(pool, report_progress):
                self._is_verified = True
                try:
                    if not self.study.needs_processes:
                        self._extend_preview()  # loading the compiled code takes most of a second
                    self._run_chunks(pool, report_progress)
                finally:
                    self._save_final_results(report_progress)
        return self.results

    def _extend_preview(self) -> None:
        """Interpret replicates for one short burst, so that the app's thread mostly has the GIL."""
        deadline = time.monotonic() + _PREVIEW_BURST_SECONDS
        max_count = self.study.replicate_count - 1  # a preview is never complete
        while self._preview_results and time.monotonic() < deadline:
            completed_counts = self._preview_results.completed_counts
            start_index = min(completed_counts)
            if start_index >= min(_MAX_PREVIEW_REPLICATES, max_count):
                return
            cell_index = completed_counts.index(start_index)
            chunk = Chunk(
                study=self.study.select_cells(cell_index),
                start_index=start_index,
                replicate_count=min(1 + start_index // 20, 5, max_count - start_index),
                max_tracked_count=self._max_tracked_count,
                is_compiled=False,
            )
            (cell_result,) = run_chunk(chunk).cells
            self._preview_results = self._preview_results.merge_chunk(
                cell_index, cell_result.accumulator, cell_result.retained_chunk
            )

    def _open_pool(self) -> Pool:
        """Connect to the cluster, or start as many of the requested workers as fit in memory."""
        if self._scheduler_address:
            return ClusterPool(self._scheduler_address)
        tunes = any(method.needs_tuning_kernels for method in self.study.methods)
        replicate_bytes = max(estimate_replicate_bytes(cell, tunes) for cell in self.study.cells)
        bytes_per_thread = replicate_bytes + CHUNK_BYTES
        if self.study.needs_processes:
            bytes_per_process = 2 * bytes_per_thread + _PROCESS_BYTES
            return ProcessPool(count_workers(self._requested_worker_count, bytes_per_process))
        return ThreadPool(count_workers(self._requested_worker_count, bytes_per_thread))

    def _verify_reproducibility(self, pool: Pool, report_progress: Callable[[], bool]) -> bool:
        """Rerun one stored replicate of each response family, and compare it with its outcomes.

        A new NumPy or scikit-learn can change results while `ENGINE_VERSION` stays the same. Raise
        `IncompatibleRunError` on a mismatch. Return False if the run was stopped meanwhile.
        """
        started_indices = [
            index for index, count in enumerate(self.results.completed_counts) if count
        ]
        first_index_by_family = {
            self.study.cells[index].response: index for index in reversed(started_indices)
        }
        for cell_index in first_index_by_family.values():
            chunk = Chunk(self.study.select_cells(cell_index), 0, 1, returns_all_outcomes=True)
            future = pool.submit(run_chunk, chunk)
            while not wait([future], timeout=0.1).done:
                self._count_workers(pool)
                if not report_progress():
                    return False
            recomputed = _get_chunk_result(future).cells[0].outcomes
            assert recomputed is not None
            stored = self.results.load_retained_outcomes(cell_index)[:1]
            stored_mask = ~np.isnan(stored)  # an older file may lack some fields
            if not np.allclose(recomputed[stored_mask], stored[stored_mask], rtol=1e-3, atol=1e-6):
                raise IncompatibleRunError(
                    "This run was begun with libraries that give other numbers, so it cannot be "
                    "continued here. It can still be reported. Start a new run in another file."
                )
        return True

    def _count_workers(self, pool: Pool) -> int:
        """Return the pool's worker count, and update the message about waiting for workers.

        The result is at least 1, so that an autoscaling cluster receives tasks and scales up.
        """
        worker_count = pool.worker_count
        has_results = sum(self._next_replicate_indices) > self._initial_completed_count
        if not worker_count:
            self._worker_wait_message = _NO_WORKERS_MESSAGE
        elif (
            self._scheduler_address and not has_results and time.monotonic() > self._start_time + 5
        ):
            self._worker_wait_message = _WORKERS_COMPILING_MESSAGE
        else:
            self._worker_wait_message = ""
        return max(worker_count, 1)

    def _run_chunks(self, pool: Pool, report_progress: Callable[[], bool]) -> None:
        """Submit and merge chunks until none remain, or `report_progress` returns False."""
        layout_classes = {type(writer.layout) for writer in self._row_writers}
        writes_outcomes = OutcomeLayout in layout_classes
        writes_estimates = CoefficientLayout in layout_classes
        planner = ChunkPlanner(
            self.study,
            self._next_replicate_indices,
            self.results.completed_counts,
            writes_outcomes,
            writes_estimates,
            self._count_workers(pool),
        )
        # Cached, because a thread reuses its workspace only for the identical `Study` object.
        select_cells = cache(self.study.select_cells)
        running: dict[Future[ChunkResult], tuple[CellGroup, Chunk]] = {}
        killed_count = 0  # consecutive chunks whose workers died
        while report_progress() and (planner or running):
            worker_count = self._count_workers(pool)
            while (
                planner
                and len(running) < 2 * worker_count
                and len(self._reorder_buffer) < 10 * worker_count
            ):
                cell_group, start_index, replicate_count = planner.pop_next_chunk(worker_count)
                chunk = Chunk(
                    study=select_cells(*cell_group),
                    start_index=start_index,
                    replicate_count=replicate_count,
                    max_tracked_count=self._max_tracked_count,
                    returns_all_outcomes=writes_outcomes,
                    returns_all_estimates=writes_estimates,
                )
                running[pool.submit(run_chunk, chunk)] = cell_group, chunk
            for future in wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
                cell_group, chunk = running.pop(future)
                if self.stop_event.is_set() and (future.cancelled() or future.exception()):
                    continue  # the signal that stopped this process reached the workers too
                # Dask fails a chunk once three workers have died holding it, even if they only
                # reached their time limit, so it is submitted again.
                if is_worker_killed(future):
                    killed_count += 1
                    if killed_count <= 4 * worker_count:
                        running[pool.submit(run_chunk, chunk)] = cell_group, chunk
                        continue
                result = _get_chunk_result(future)
                killed_count = 0
                planner.record_duration(cell_group, chunk.replicate_count, result.elapsed_seconds)
                self._reorder_buffer[cell_group, chunk.start_index] = result
                self._merge_ready_chunks(cell_group)

    def _merge_ready_chunks(self, cell_group: CellGroup) -> None:
        """Merge the buffered chunks that are next in order, so that saved results have no gaps."""
        while result := self._reorder_buffer.pop(
            (cell_group, self._next_replicate_indices[cell_group[0]]), None
        ):
            for cell_index, cell_result in zip(cell_group, result.cells, strict=True):
                start_index = self._next_replicate_indices[cell_index]
                replicate_count = cell_result.accumulator.replicate_count
                # A chunk that was repeated for a rows file is accumulated already.
                if start_index == self.results.cells[cell_index].accumulator.replicate_count:
                    self.results = self.results.merge_chunk(
                        cell_index, cell_result.accumulator, cell_result.retained_chunk
                    )
                for writer in self._row_writers:
                    writer.add_chunk(
                        cell_index,
                        start_index,
                        replicate_count,
                        cell_result.outcomes,
                        cell_result.coefficient_records,
                    )
                self._next_replicate_indices[cell_index] += replicate_count

    def _update_progress(self, is_compiling: bool) -> None:
        """Recompute `progress`, and save the results if the save interval has passed."""
        now = time.monotonic()
        completed_count = sum(self._next_replicate_indices)
        history = self._progress_history
        # The rate is measured from the first results, since workers take time to start.
        has_results = completed_count > self._initial_completed_count
        if has_results and (not history or now - history[-1][0] > 0.2):
            history.append((now, completed_count))
        rate = 0.0
        if history:
            oldest_time, oldest_count = history[0]
            if now > oldest_time + 0.1:
                rate = (completed_count - oldest_count) / (now - oldest_time)
        if self._is_verified and now - self._last_save_time > _SAVE_INTERVAL_SECONDS:
            self._try_save_results(rate)
        compile_seconds = 0.0
        if is_compiling:
            compile_seconds = estimate_compile_seconds(list_required_builds(self.study))
        self.progress = Progress(
            completed_count=completed_count,
            total_count=self.results.total_count,
            rate=rate,
            is_compiling=is_compiling,
            wait_message=self._save_error_message or self._worker_wait_message,
            compile_seconds_remaining=compile_seconds,
        )

    def _try_save_results(self, rate: float) -> None:
        """Flush the rows files and save the run file. If it is locked, set a message instead."""
        row_checkpoints: dict[str, Any] = {}
        for writer in self._row_writers:
            row_checkpoints |= writer.flush_rows()
        try:
            if self._store:
                self.results = self._store.save_results(self.results, rate, row_checkpoints)
            self._save_error_message = ""
        except DatabaseBusyError as error:
            self._save_error_message = f"{error}. The run goes on, and is saved when that lets go."
        self._last_save_time = time.monotonic()

    def _save_final_results(self, report_progress: Callable[[], bool]) -> None:
        """Save, retrying while the file is locked. Raise `StepawayError` if stopped before then."""
        self._try_save_results(0.0)
        while self._save_error_message and report_progress():
            self.stop_event.wait(0.2)
        if self._save_error_message and self._store:
            saved_count = self._store.saved_results.completed_count
            raise StepawayError(
                f"Another program is holding {self._store.path}, so only {saved_count:,} "
                "replicates are saved. The same command resumes it."
            )


def _get_chunk_result(future: Future[ChunkResult]) -> ChunkResult:
    """Return the result of `future`, and convert any failure to `StepawayError`."""
    try:
        return future.result()
    except StepawayError:
        raise
    except CancelledError:
        raise StepawayError(SCHEDULER_LOST_MESSAGE) from None
    except Exception as error:
        raise StepawayError(f"A worker failed: {format_error(error)}") from error
