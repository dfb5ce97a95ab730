"""Repeat a selection on many resamples of a table, on a pool of threads."""

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import batched

import numpy as np

from stepaway.engine.batch.pools import ThreadPool
from stepaway.engine.evaluate.evaluation import fill_linear_predictor
from stepaway.engine.evaluate.python_methods import fit_python_method
from stepaway.engine.fitting.model import compute_deviance, get_divergence_variance
from stepaway.engine.fitting.response import Response
from stepaway.engine.jit.builds import Build
from stepaway.engine.jit.compiler import get_entry_point
from stepaway.engine.machine import count_workers, estimate_selection_bytes
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import record_first_step_statistic, run_method_on_rows
from stepaway.engine.methods.selector import load_rows, make_empty_validation
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.sampling.row_structure import RowStructure
from stepaway.engine.search.parameters import build_parameter_records
from stepaway.engine.trace.dataset import Dataset

# The independent random streams of an audit. Changing these numbers changes a seed's results.
DECOY_SUBSET_STREAM, DECOY_STREAM, PERMUTATION_STREAM, SUBSAMPLE_STREAM, FOLD_STREAM = range(5)

_MAX_SMALL_TABLE_VALUES = 5000
_SMALL_TASKS_PER_JOB = 8


class AuditCancelledError(Exception):
    """The progress callback asked the audit to stop."""


class CheckNotApplicableError(Exception):
    """A check cannot be made on this table. The report shows the message as the reason."""


class ResamplingWorkspace:
    """Holds one thread's selector and its copy `x` of the candidates, which a task may modify."""

    def __init__(
        self,
        dataset: Dataset,
        method: Method,
        is_compiled: bool,
        comparison_methods: Sequence[Method] = (),
    ) -> None:
        """Prepare to run `method` and `comparison_methods`, as machine code if `is_compiled`."""
        self.x = dataset.x.copy()
        self._response = Response(*(array.copy() for array in dataset.response))
        self._dataset = dataset
        self._methods = [method, *comparison_methods]
        self._is_compiled = is_compiled
        self.selector = dataset.create_selector(
            self._methods, validation_data=make_empty_validation()
        )
        self._parameters = [
            method.build_parameters(index) for index, method in enumerate(self._methods)
        ]
        self._parameter_records = [
            build_parameter_records([parameters]) for parameters in self._parameters
        ]
        self._row_ranks = [dataset.get_row_order(method).argsort() for method in self._methods]

    def run_selection(
        self,
        row_indices: Ints | None = None,
        first_step_out: Floats | None = None,
        method_index: int = 0,
    ) -> bool:
        """Run a method on `row_indices` of the current `x`, and return whether it gave a model.

        By default all rows are used. `first_step_out`, of length 2, is filled with the statistic
        of the strongest first step and the deviance before it. `method_index` is 0 for the audited
        method, and counts the comparison methods from 1.
        """
        selector = self.selector
        family = self._dataset.family
        method = self._methods[method_index]
        parameters = self._parameters[method_index]
        selector.search.allowed_mask[self._dataset.first_column_indices] = 1.0
        if row_indices is None:
            row_indices = selector.all_row_indices
        if first_step_out is None:
            first_step_out = np.empty(0)
        ordered_rows = row_indices[self._row_ranks[method_index][row_indices].argsort()]
        training_data = (self.x, self._response, ordered_rows.astype(np.int64))
        if method.runs_in_python:
            load_rows(selector, parameters, *training_data)
            record_first_step_statistic(selector, parameters, first_step_out)
            fit_python_method(selector, family, method, parameters, None, training_data)
        elif self._is_compiled:
            get_entry_point(Build(family.name, "audit"))(
                selector, self._parameter_records[method_index], *training_data, first_step_out
            )
        else:
            run_method_on_rows(selector, parameters, *training_data, first_step_out)
        self._has_tests = parameters.has_tests
        return not selector.search.status.has_failed[0]

    def predict_rows(self, row_indices: Ints) -> Floats:
        """Return the latest model's linear predictor for `row_indices`.

        If estimates may have diverged, it is clipped, so that no probability is nearer 0 or 1 than
        the number of training rows can support.
        """
        fit = self.selector.fit
        predictions = np.empty(len(row_indices))
        fill_linear_predictor(predictions, fit, self.x[:, row_indices])
        if self._has_tests and get_divergence_variance(fit) < math.inf:
            return self._dataset.family.clip_diverged_predictions(
                predictions, fit.sample.row_count[0]
            )
        return predictions

    def compute_deviance(self) -> float:
        """Return the deviance of the latest model, which must have been fitted on all rows."""
        if self._has_tests:
            return compute_deviance(self.selector.fit)
        family = self._dataset.family
        row_indices = self.selector.all_row_indices
        loss = family.compute_loss(self.predict_rows(row_indices), self._response)
        return family.convert_to_deviance(loss, len(row_indices))

    @property
    def selected_mask(self) -> Floats:
        """A mask, (terms,), that is 1 for each term in the latest model and else 0."""
        return self.selector.fit.model.included_mask[self._dataset.first_column_indices]


@dataclass(frozen=True)
class Resampler:
    """Holds the settings that all checks of an audit have in common, and runs their tasks."""

    method: Method
    structure: RowStructure
    resample_count: int
    seed: int
    is_compiled: bool
    worker_count: int | None  # None uses every available core
    progress_callback: Callable[[], bool]  # called after each resample; False stops the audit

    def make_random_generator(self, stream: int, index: int) -> np.random.Generator:
        """Return the generator for resample `index` of `stream`, the same on any thread."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(stream, index)))

    def run_resamples[T](
        self,
        dataset: Dataset,
        task: Callable[[ResamplingWorkspace, int], T | None],
        task_count: int | None = None,
        comparison_methods: Sequence[Method] = (),
    ) -> list[T]:
        """Call `task(workspace, index)` for each index, and return the results in that order.

        `task_count` defaults to `resample_count`. A task returns None if it has no model; those
        results are omitted, and `CheckNotApplicableError` is raised if all are None.
        """
        bytes_per_worker = 3 * dataset.x.nbytes + estimate_selection_bytes(
            len(dataset.y), len(dataset.x), dataset.family, needs_tuning=True
        )
        worker_count = count_workers(self.worker_count, bytes_per_worker) if self.is_compiled else 1
        # On a small table, handing a task to a thread costs about as much as running it.
        is_small = self.is_compiled and dataset.x.size <= _MAX_SMALL_TABLE_VALUES
        tasks_per_job = _SMALL_TASKS_PER_JOB if is_small else 1
        thread_state = threading.local()

        def run_task(index: int) -> T | None:
            if not hasattr(thread_state, "workspace"):
                thread_state.workspace = ResamplingWorkspace(
                    dataset, self.method, self.is_compiled, comparison_methods
                )
            result = task(thread_state.workspace, index)
            if not self.progress_callback():
                raise AuditCancelledError
            return result

        with closing(ThreadPool(worker_count)) as pool:
            indices = range(task_count or self.resample_count)
            jobs = batched(indices, tasks_per_job, strict=False)
            futures = [pool.submit(list, map(run_task, job)) for job in jobs]
            results = [result for future in futures for result in future.result()]
        if all(result is None for result in results):
            raise CheckNotApplicableError(
                "the method could not fit a model to any of the rearranged tables"
            )
        return [result for result in results if result is not None]
