"""Run a chunk, a worker's unit of work: consecutive replicates of cells that share a design."""

import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stepaway.engine.aggregation.accumulator import CellAccumulator, accumulate_outcomes
from stepaway.engine.aggregation.retained import MAX_RETAINED_REPLICATES, RetainedChunk
from stepaway.engine.aggregation.variables import VariableSums
from stepaway.engine.batch.method_order import order_methods
from stepaway.engine.errors import StepawayError
from stepaway.engine.evaluate.evaluation import EvaluationWorkspace, allocate_evaluation
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.evaluate.python_methods import (
    evaluate_python_method,
    fit_python_method,
    lock_python_methods,
)
from stepaway.engine.evaluate.variable_accumulator import (
    MAX_PLOTTED_GROUPS,
    VariableAccumulator,
    allocate_variable_accumulator,
    select_tracked_columns,
    split_accumulator_by_cell,
)
from stepaway.engine.generate.custom_generator import draw_custom_replicate
from stepaway.engine.generate.replicate import (
    ReplicateData,
    allocate_replicate_data,
    draw_replicate,
)
from stepaway.engine.jit.builds import list_required_builds
from stepaway.engine.jit.compiler import get_entry_point
from stepaway.engine.methods.execution import set_forced_terms_and_priors
from stepaway.engine.methods.selector import Selector, allocate_selector, set_allowed_terms
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.replicate_loop import run_replicates
from stepaway.engine.sampling.streams import generate_replicate_keys
from stepaway.engine.search.parameters import MethodParameters, build_parameter_records
from stepaway.engine.study import ENGINE_VERSION, Study

_WORKSPACE_CACHE = threading.local()
_MAX_TRACKED_VARIABLES = 1000  # for each cell
_MIN_TRACKED_VARIABLES = 10  # for each cell
_MAX_TOTAL_TRACKED = 100_000  # cells × methods × variables


def compute_max_tracked_count(study: Study) -> int:
    """Return how many variables of each cell get individual results, rather than pooled ones."""
    count_per_cell = _MAX_TOTAL_TRACKED // (len(study.cells) * len(study.methods))
    return min(max(count_per_cell, _MIN_TRACKED_VARIABLES), _MAX_TRACKED_VARIABLES)


@dataclass(frozen=True)
class Chunk:
    """A request to run `replicate_count` replicates, starting at `start_index`."""

    study: Study  # with one cell, or with cells that differ only in `RESPONSE_KEYS`
    start_index: int
    replicate_count: int
    max_tracked_count: int = _MAX_TRACKED_VARIABLES
    returns_all_outcomes: bool = False  # of every replicate, and not only the retained ones
    returns_all_estimates: bool = False  # as coefficient records
    is_compiled: bool = True
    engine_version: int = ENGINE_VERSION  # the sender's, which the worker's must equal


@dataclass(frozen=True)
class CellChunkResult:
    """A chunk's results for one of its cells."""

    accumulator: CellAccumulator
    retained_chunk: RetainedChunk | None  # None beyond `MAX_RETAINED_REPLICATES`
    outcomes: Floats | None  # (replicates, methods, fields), if `returns_all_outcomes`
    coefficient_records: Floats  # (records, `RECORD_FIELDS`); empty unless `returns_all_estimates`


@dataclass(frozen=True)
class ChunkResult:
    """A chunk's results for each of its cells, and its running time."""

    cells: list[CellChunkResult]
    elapsed_seconds: float  # in the replicates themselves, excluding the chunk's fixed overhead


def run_chunk(chunk: Chunk) -> ChunkResult:
    """Simulate the chunk's replicates, and aggregate them for each cell."""
    if chunk.engine_version != ENGINE_VERSION:
        raise StepawayError(
            f"A worker has another version of stepaway: engine {ENGINE_VERSION}, expected "
            f"{chunk.engine_version}. Install the same on all."
        )
    cell_count = len(chunk.study.cells)
    stopwatch = Stopwatch()
    outcomes, accumulator = _simulate_chunk(chunk, stopwatch)
    outcomes_by_cell = np.split(outcomes, cell_count, axis=1)
    accumulators_by_cell = split_accumulator_by_cell(accumulator, cell_count)
    cell_results = [
        _aggregate_cell(chunk, index, outcomes_by_cell[index], accumulators_by_cell[index])
        for index in range(cell_count)
    ]
    return ChunkResult(cell_results, stopwatch.elapsed_seconds)


def _aggregate_cell(
    chunk: Chunk, cell_index: int, outcomes: Floats, accumulator: VariableAccumulator
) -> CellChunkResult:
    """Return one cell's result from its `outcomes`, (replicates, methods, fields)."""
    start_index = chunk.start_index
    variable_sums = VariableSums.from_accumulator(accumulator)
    cell_accumulator = accumulate_outcomes(
        chunk.study.select_cells(cell_index), start_index, outcomes, variable_sums
    )
    retained_chunk = None
    if start_index < MAX_RETAINED_REPLICATES:
        retained_outcomes = outcomes[: MAX_RETAINED_REPLICATES - start_index]
        retained_chunk = RetainedChunk.from_outcomes(start_index, retained_outcomes)
    return CellChunkResult(
        accumulator=cell_accumulator,
        retained_chunk=retained_chunk,
        outcomes=outcomes[..., : len(OUTCOME_FIELDS)] if chunk.returns_all_outcomes else None,
        coefficient_records=accumulator.records,
    )


def simulate_outcomes(
    study: Study, start_index: int, replicate_count: int, is_compiled: bool = True
) -> Floats:
    """Return the outcomes, (replicates, cells × methods, fields), of consecutive replicates.

    The cells of `study` may differ only in `RESPONSE_KEYS`.
    """
    chunk = Chunk(study, start_index, replicate_count, is_compiled=is_compiled)
    outcomes, _ = _simulate_chunk(chunk, Stopwatch())
    return outcomes[..., : len(OUTCOME_FIELDS)]


class Stopwatch:
    """A context manager that adds the wall time of each block to `elapsed_seconds`."""

    elapsed_seconds = 0.0

    def __enter__(self) -> None:
        self.elapsed_seconds -= time.perf_counter()

    def __exit__(self, *exception_info: object) -> None:
        self.elapsed_seconds += time.perf_counter()


class _Workspace(NamedTuple):
    replicate_data: ReplicateData
    selector: Selector
    evaluation_workspace: EvaluationWorkspace
    method_parameters: list[MethodParameters]  # of the compiled methods, in execution order
    tracked_columns: Ints


def _get_workspace(study: Study) -> _Workspace:
    """Return the workspace for `study`. A thread caches its last, which its next chunk may need."""
    if getattr(_WORKSPACE_CACHE, "study", None) is not study:
        vars(_WORKSPACE_CACHE).clear()  # first, so that two workspaces are never in memory
        _WORKSPACE_CACHE.workspace = _allocate_workspace(study)
        _WORKSPACE_CACHE.study = study
    return _WORKSPACE_CACHE.workspace  # type: ignore[no-any-return]


def _allocate_workspace(study: Study) -> _Workspace:
    data = study.cells[0]
    methods = study.methods
    has_validation = any(method.needs_validation_rows for method in methods)
    replicate_data = allocate_replicate_data(data, has_validation, study.cells[1:])
    validation = None
    if any(method.needs_tuning_kernels for method in methods):
        validation = replicate_data.validation.x, replicate_data.validation.response
    selector = allocate_selector(
        data.term_widths, data.observations, data.family, len(methods), validation_data=validation
    )
    for method_index, method in enumerate(methods):
        forced_columns = data.find_forced_columns(method.keep)
        set_forced_terms_and_priors(
            selector, method_index, method, forced_columns, data.list_column_labels
        )
    return _Workspace(
        replicate_data,
        selector,
        allocate_evaluation(data.observations, data.family, data),
        order_methods(methods, data.family),
        select_tracked_columns(data, _MAX_TRACKED_VARIABLES),
    )


def _simulate_chunk(chunk: Chunk, stopwatch: Stopwatch) -> tuple[Floats, VariableAccumulator]:
    """Return the outcomes, (replicates, cells × methods, fields), and the per-variable sums.

    The fields are `OUTCOME_FIELDS`, followed by the estimation errors of the plotted groups.
    """
    study = chunk.study
    data = study.cells[0]
    replicate_count = chunk.replicate_count
    workspace = _get_workspace(study)
    replicate_data, selector, evaluation, method_parameters, tracked_columns = workspace
    column_count = len(replicate_data.training.x)
    output_count = len(study.cells) * len(study.methods)
    record_capacity = (
        replicate_count * output_count * column_count if chunk.returns_all_estimates else 0
    )
    accumulator = allocate_variable_accumulator(
        column_count, tracked_columns[: chunk.max_tracked_count], output_count, record_capacity
    )
    accumulator.current_indices[0] = chunk.start_index
    field_count = len(OUTCOME_FIELDS) + min(accumulator.sums.shape[1], MAX_PLOTTED_GROUPS)
    outcomes = np.empty((replicate_count, output_count, field_count))
    keys = generate_replicate_keys(study.seed, data, chunk.start_index, replicate_count)
    is_compiled = chunk.is_compiled and bool(method_parameters)
    run_loop = get_entry_point(*list_required_builds(study)) if is_compiled else run_replicates
    parameters = build_parameter_records(method_parameters) if is_compiled else method_parameters
    loop_arguments = replicate_data, selector, evaluation, accumulator, parameters

    if not study.needs_processes:
        with stopwatch:
            run_loop(*loop_arguments, keys, outcomes)
        return outcomes, accumulator

    # A generator or a method runs in Python, so the loop handles one replicate at a time.
    with lock_python_methods(), stopwatch:
        for offset, key in enumerate(keys):
            if study.custom_generator:
                draw_custom_replicate(replicate_data, key, data, study.custom_generator)
            selector.stream.key[:] = key
            if method_parameters:
                run_loop(*loop_arguments, keys[offset : offset + 1], outcomes[offset : offset + 1])
            else:
                draw_replicate(replicate_data, key)
            replicate_index = chunk.start_index + offset
            _run_python_methods(study, workspace, accumulator, replicate_index, outcomes[offset])
            accumulator.current_indices[0] = replicate_index + 1
    return outcomes, accumulator


def _run_python_methods(
    study: Study,
    workspace: _Workspace,
    accumulator: VariableAccumulator,
    replicate_index: int,
    outcomes: Floats,
) -> None:
    """Run each Python method on the drawn replicate, and fill `outcomes`, (methods, fields)."""
    replicate_data = workspace.replicate_data
    selector = workspace.selector
    evaluation = workspace.evaluation_workspace
    training = replicate_data.training.x, replicate_data.training.response, selector.all_row_indices
    for method_index, method in enumerate(study.methods):
        if not method.runs_in_python:
            continue
        parameters = method.build_parameters(method_index)
        accumulator.current_indices[0] = replicate_index
        accumulator.current_indices[1] = parameters.method_index
        custom_selector = study.selectors.get(method.label)
        set_allowed_terms(selector, parameters, replicate_data.true_model.is_true)
        predictor = fit_python_method(
            selector, study.cells[0].family, method, parameters, custom_selector, training
        )
        out = outcomes[parameters.method_index]
        evaluate_python_method(
            evaluation, accumulator, replicate_data, selector, parameters, predictor, out
        )
