"""The two functions that are compiled.

Importing this loads numba. `compiler.py` says where the machine code is kept.
"""

from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

from stepaway.engine.errors import StepawayError
from stepaway.engine.evaluate.evaluation import allocate_evaluation
from stepaway.engine.evaluate.outcome import OUTCOME_FIELDS
from stepaway.engine.evaluate.variable_accumulator import (
    POOLED_GROUPS,
    allocate_variable_accumulator,
)
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.replicate import (
    ReplicateData,
    allocate_replicate_data,
    draw_replicate,
)
from stepaway.engine.jit.builds import Build
from stepaway.engine.jit.linking import ENTRY_PREFIX, patch_numba_linking
from stepaway.engine.jit.references import make_reference
from stepaway.engine.jit.registration import register_kernels
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import run_method_on_rows
from stepaway.engine.methods.selector import allocate_selector, make_empty_validation
from stepaway.engine.replicate_loop import run_replicates
from stepaway.engine.sampling.streams import Words, generate_replicate_keys
from stepaway.engine.search.parameters import build_parameter_records

# Enough normal draws to reach the ziggurat's wedges, and its tail about a dozen times.
_WARM_UP_DATA_SETTINGS = {"observations": 1000, "holdout": 10, "candidates": 50}


def _run_batch_entry(
    replicate_data: Any,
    selector: Any,
    evaluation: Any,
    accumulator: Any,
    methods: Any,
    keys: Any,
    out: Any,
) -> None:
    """Call `run_replicates`, with its records passed by pointer."""
    run_replicates(
        make_reference(replicate_data),
        make_reference(selector),
        make_reference(evaluation),
        make_reference(accumulator),
        methods,
        keys,
        out,
    )


def _run_audit_entry(
    selector: Any, methods: Any, x: Any, response: Any, row_indices: Any, first_step: Any
) -> None:
    """Call `run_method_on_rows` for the first of `methods`, with its records passed by pointer."""
    run_method_on_rows(
        make_reference(selector), methods[0], x, make_reference(response), row_indices, first_step
    )


def compile_entry_point(build: Build, directory: Path) -> None:
    """Compile `build` into `directory`. It patches numba, so it needs a process of its own."""
    patch_numba_linking()
    register_kernels(includes_tuning=build.variant != "batch")
    _prepare_entry_point(build, directory, check_draws=False)


def load_entry_point(build: Build, directory: Path) -> Callable[..., None]:
    """Load the machine code of `build` from `directory`, and check its draws against NumPy's."""
    return _prepare_entry_point(build, directory, check_draws=True)


def _prepare_entry_point(build: Build, directory: Path, check_draws: bool) -> Callable[..., None]:
    """Call the entry point once on sample data, which compiles it or loads it, and return it."""
    data = DataSettings.model_validate(_WARM_UP_DATA_SETTINGS | {"response": build.family_name})
    replicate_data = allocate_replicate_data(data)
    methods = build_parameter_records([Method().build_parameters()])
    validation = None if build.variant == "batch" else make_empty_validation()
    selector = allocate_selector(
        data.term_widths, data.observations, data.family, validation_data=validation
    )
    if build.variant == "audit":
        compiled = _wrap_with_njit(_run_audit_entry, build, directory)
        training = replicate_data.training
        compiled(
            selector, methods, training.x, training.response, selector.all_row_indices, np.zeros(0)
        )
    else:
        compiled = _wrap_with_njit(_run_batch_entry, build, directory)
        evaluation = allocate_evaluation(data.observations, data.family, data)
        accumulator = allocate_variable_accumulator(data.candidates, np.zeros(0, np.int64), 1)
        keys = generate_replicate_keys(0, data, 0, 1)
        out = np.zeros((1, 1, len(OUTCOME_FIELDS) + len(POOLED_GROUPS)))
        compiled(replicate_data, selector, evaluation, accumulator, methods, keys, out)
        if check_draws:
            _require_same_draws(replicate_data, data, keys[0])
    # Our arguments always have these types, and checking them costs a millisecond a call.
    entry: Callable[..., None] = compiled.get_overload(compiled.signatures[0])
    return entry


def _require_same_draws(compiled: ReplicateData, data: DataSettings, key: Words) -> None:
    """Raise `StepawayError` unless NumPy draws for `key` what compiled code drew."""
    expected = allocate_replicate_data(data)
    draw_replicate(expected, key)
    same_x = np.array_equal(compiled.training.x, expected.training.x)
    if not (same_x and np.allclose(compiled.training.response.y, expected.training.response.y)):
        raise StepawayError(
            f"NumPy {np.__version__} draws other random numbers than the code compiled by numba "
            f"{numba.__version__}, so the stepper would show other data than a batch. No batch was "
            "run. Install the NumPy and numba releases that stepaway lists as its lower bounds."
        )


def _wrap_with_njit(function: Any, build: Build, directory: Path) -> Any:
    # numba names its cache for the source's path, which must not depend on the link that led here.
    """Return a numba dispatcher for a copy of `function` that is named for `build`."""
    code = function.__code__.replace(co_filename=str(Path(__file__).resolve()))
    named = FunctionType(code, globals())
    named.__qualname__ = ENTRY_PREFIX + "_".join(build)  # builds are loaded side by side
    # It reads its cache directory when it wraps a function. Users' own functions keep theirs.
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(directory)
    try:
        return numba.njit(cache=True, nogil=True, _nrt=False, no_cfunc_wrapper=True)(named)
    finally:
        numba.config.CACHE_DIR = previous_directory
