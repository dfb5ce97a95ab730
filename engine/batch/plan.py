"""Choose the next chunk to run. Sums are exact, so chunk sizes never affect a result."""

import heapq
import math
import time
from collections.abc import Sequence

from stepaway.engine.batch.shared_designs import CellGroup, group_cells_by_design
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.evaluate.variable_accumulator import RECORD_FIELDS
from stepaway.engine.study import Study

_MAX_CHUNK_OUTCOMES = 100_000  # outcome rows: replicates × cells × methods
_LARGE_GRID_THRESHOLD = 5000  # cells × methods, above which accumulators leave less for chunks
_MAX_BUFFERED_ROWS = 1_000_000  # outcome rows that cannot be written until the slowest cell is done
_MIN_CHUNK_SECONDS = 0.1
_MAX_CHUNK_SECONDS = 0.6
CHUNK_BYTES = 250_000_000  # the largest chunk's outcomes, and the workspace to aggregate them


class ChunkPlanner:
    """Schedules chunks, starting with the cells that are furthest behind. False when exhausted."""

    def __init__(
        self,
        study: Study,
        start_indices: Sequence[int],
        accumulated_counts: Sequence[int],
        writes_outcomes: bool = False,
        writes_estimates: bool = False,
        worker_count: int = 1,
    ) -> None:
        """Plan each cell's replicates from its entry in `start_indices` to the study's last.

        Replicates below a cell's entry in `accumulated_counts` are run again only for a rows file.
        No chunk crosses that index, so each is entirely new or entirely repeated. Chunks are
        smaller with `writes_outcomes` (`--rows`) or `writes_estimates` (`--estimates`).
        """
        self._replicate_count = study.replicate_count
        self._accumulated_counts = accumulated_counts
        resume_states = list(zip(start_indices, accumulated_counts, strict=True))
        groups = group_cells_by_design(study, resume_states, worker_count)
        self._pending_groups = [  # a heap, by the index of the next replicate
            (start_indices[group[0]], group)
            for group in groups
            if start_indices[group[0]] < study.replicate_count
        ]
        heapq.heapify(self._pending_groups)
        self._rate_by_group = dict.fromkeys(groups, 0.0)  # replicates per second on one worker
        self._start_time = time.monotonic()
        self._max_chunk_size = _compute_max_chunk_size(
            study, max(map(len, groups)), writes_outcomes, writes_estimates
        )

    def __bool__(self) -> bool:
        return bool(self._pending_groups)

    def pop_next_chunk(self, worker_count: int) -> tuple[CellGroup, int, int]:
        """Return the next chunk's cell indices, start index and replicate count."""
        start_index, cell_group = heapq.heappop(self._pending_groups)
        # Chunks are short at first, so that every cell soon has results. Then they grow, so that
        # their fixed overhead, which holds the GIL, is small.
        chunks_per_pass = max(len(self._rate_by_group) / worker_count, 4)
        elapsed_seconds = time.monotonic() - self._start_time
        target_seconds = min(
            max(elapsed_seconds / chunks_per_pass, _MIN_CHUNK_SECONDS), _MAX_CHUNK_SECONDS
        )
        rate = self._rate_by_group[cell_group]
        remaining_count = self._replicate_count - start_index
        # Near the end, divide the remainder among the workers, in chunks of at least 20 ms.
        group_count = 1 + len(self._pending_groups)
        count_per_worker = math.ceil(remaining_count * group_count / worker_count)
        balanced_count = max(count_per_worker, int(0.02 * rate))
        target_count = int(target_seconds * rate)
        chunk_size = max(
            1, min(target_count, self._max_chunk_size, remaining_count, balanced_count)
        )
        accumulated_count = self._accumulated_counts[cell_group[0]]
        if start_index < accumulated_count:
            chunk_size = min(chunk_size, accumulated_count - start_index)
        if chunk_size < remaining_count:
            heapq.heappush(self._pending_groups, (start_index + chunk_size, cell_group))
        return cell_group, start_index, chunk_size

    def record_duration(
        self, cell_group: CellGroup, replicate_count: int, elapsed_seconds: float
    ) -> None:
        """Update the rate of `cell_group` from a finished chunk.

        A short chunk's time may be mostly waiting, so the next chunk is at least twice as large.
        """
        rate = replicate_count / max(elapsed_seconds, 1e-5)
        if elapsed_seconds < _MIN_CHUNK_SECONDS:
            rate = max(rate, 2 * replicate_count / _MIN_CHUNK_SECONDS)
        self._rate_by_group[cell_group] = rate


def _compute_max_chunk_size(
    study: Study, max_group_size: int, writes_outcomes: bool, writes_estimates: bool
) -> int:
    """Return the most replicates that memory allows in a chunk of `max_group_size` cells."""
    cell_count = len(study.cells)
    method_count = len(study.methods)
    max_row_count = _MAX_CHUNK_OUTCOMES
    if cell_count * method_count > _LARGE_GRID_THRESHOLD:
        max_row_count //= 2
    max_row_count //= max_group_size
    if writes_outcomes or writes_estimates:
        max_row_count = min(max_row_count, _MAX_BUFFERED_ROWS // cell_count)
    relative_row_size = 2.0 if study.baseline else 1.0  # paired differences double the memory
    if writes_estimates:
        record_value_count = max(cell.column_count for cell in study.cells) * len(RECORD_FIELDS)
        relative_row_size += record_value_count / (4 * len(OUTCOME_FIELDS))
    return max(1, int(max_row_count / (method_count * relative_row_size)))
