"""Run the kernels of a batch without compiling them, and record a frame after each check."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stepaway.engine.evaluate.python_methods import fit_python_method, lock_python_methods
from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import get_residual_df
from stepaway.engine.methods import Method
from stepaway.engine.methods.execution import finalize_method
from stepaway.engine.methods.selector import (
    count_search_rows,
    load_rows,
    make_empty_validation,
    set_allowed_terms,
)
from stepaway.engine.search.confirmation import load_validation_sample
from stepaway.engine.search.initialization import start_search
from stepaway.engine.search.parameters import NO_FINALIZER, NO_PATH
from stepaway.engine.search.screening import get_screening_tests, screen_candidates
from stepaway.engine.search.state import record_fit_failure
from stepaway.engine.search.stepwise import advance_search
from stepaway.engine.study import CustomSelector
from stepaway.engine.trace.dataset import Dataset
from stepaway.engine.trace.frames import Frame, ModelState, Trace
from stepaway.engine.trace.snapshot import StateExtractor
from stepaway.engine.trace.stepping import build_latest_frame
from stepaway.engine.trace.tuned import TunedPathTracer


def trace_selection(dataset: Dataset, method: Method) -> Trace:
    """Run `method` on `dataset`, and return the finished trace without the stepper's details."""
    return Tracer(dataset, method, is_detailed=False).complete_trace()


def compute_oracle_error(dataset: Dataset) -> float:
    """Return the holdout error of the fitted model that has exactly the true variables."""
    state = trace_selection(dataset, Method(procedure="oracle")).final_state
    return state.fit_measures[f"{dataset.error_metric}_out"]


class Tracer:
    """Runs one method. Each iteration adds a frame to `trace`, so a caller can show it or stop."""

    def __init__(
        self,
        dataset: Dataset,
        method: Method,
        custom_selector: CustomSelector | None = None,
        is_detailed: bool = True,
    ) -> None:
        """Prepare to run `method`, which calls `custom_selector` if it is a user's own.

        Without `is_detailed`, `trace.oracle_error` is not computed, and terms that do not move get
        score and Wald tests, which need no refit.
        """
        dataset = dataset.force_terms(method.keep)
        self.trace = Trace(dataset, method)
        self._dataset = dataset
        self._method = method
        self._custom_selector = custom_selector
        self._is_detailed = is_detailed
        self._parameters = method.build_parameters()
        self._row_indices = dataset.get_row_order(method)
        validation = None
        if dataset.replicate_data and method.needs_validation_rows:
            sample = dataset.replicate_data.validation
            validation = (sample.x, sample.response)
        elif method.needs_tuning_kernels:
            validation = make_empty_validation()
        self._selector = dataset.create_selector(
            [method], is_traced=True, validation_data=validation
        )
        self._state_extractor = StateExtractor(
            dataset,
            self._selector,
            self._parameters,
            is_detailed and self._parameters.uses_likelihood_ratio,
        )

    def __iter__(self) -> Iterator[Frame]:
        trace = self.trace
        status = self._selector.search.status
        if self._is_detailed and self._dataset.replicate_data:
            trace.oracle_error = compute_oracle_error(self._dataset)
        for frame in self._generate_frames():
            trace.add_frame(frame)
            yield frame
        trace.has_failed = bool(status.has_failed[0])
        trace.add_frame(Frame("verdict", self._extract_final_state()))
        trace.stop_reason = codes.STOP_REASONS[status.stop_code[0]]
        yield trace.frames[-1]

    def complete_trace(self) -> Trace:
        """Compute all frames and return the finished trace."""
        for _ in self:
            pass
        return self.trace

    def _generate_frames(self) -> Iterator[Frame]:
        """Yield every frame before the verdict. The caller must add each one to `trace`."""
        dataset = self._dataset
        parameters = self._parameters
        selector = self._selector
        load_rows(selector, parameters, dataset.x, dataset.response, self._row_indices)
        if parameters.confirmation_alpha:
            load_validation_sample(selector.search.validation_tester)
        self._reset_allowed_terms()
        screening_code = codes.RUNNING
        if parameters.screening_alpha:
            screening_code, frames = self._run_screening()
            yield from frames
        if self._method.runs_in_python:
            yield from self._generate_python_frames()
            return
        has_path = parameters.path_kind != NO_PATH
        if has_path:
            self._reset_allowed_terms()  # screening is repeated inside each fold
            search_rows = self._row_indices[: count_search_rows(parameters, self._row_indices)]
            path_tracer = TunedPathTracer(self._state_extractor, self.trace, search_rows)
            yield from path_tracer.generate_frames()
        else:
            yield from self._generate_step_frames(screening_code)
        search_state = self.trace.final_state
        finalize_method(selector, parameters, dataset.x, dataset.response, self._row_indices)
        has_finalizer = parameters.finalizer_index != NO_FINALIZER
        if has_finalizer:
            state = self._state_extractor.extract_tested_state(parameters.has_own_intervals)
            if parameters.splits_sample:
                estimates = np.full(len(dataset.x), np.nan)
                estimates[search_state.column_indices] = search_state.estimates
                state = replace(state, first_half_estimates=estimates[state.column_indices])
            yield Frame("fit", state)

    def _reset_allowed_terms(self) -> None:
        """Allow every term that the method may use before screening."""
        replicate_data = self._dataset.replicate_data
        if replicate_data:
            true_mask = replicate_data.true_model.is_true
        else:  # a placeholder: the methods that run on a user's table do not read it
            true_mask = self._selector.search.term_scratch
        set_allowed_terms(self._selector, self._parameters, true_mask)

    def _start_empty_search(self) -> ModelState:
        """Start a forward search, whatever the method's direction, and return its first state."""
        forward_parameters = self._parameters._replace(starts_from_full=False, adds_terms=True)
        start_search(self._selector.fit, self._selector.search, forward_parameters)
        return self._state_extractor.extract_tested_state()

    def _run_screening(self) -> tuple[int, list[Frame]]:
        """Screen the candidates. Return RUNNING or a stop code, and the frames before and after."""
        fit = self._selector.fit
        search = self._selector.search
        first_columns = self._dataset.first_column_indices
        search.forced_mask[:] = 0.0
        unscreened_state = self._start_empty_search()
        search.forced_mask[:] = self._selector.forced_masks[0]
        stop_code = screen_candidates(fit, search, self._parameters)
        if self._parameters.screens_in_full_model and stop_code == codes.RUNNING:
            tests = get_screening_tests(search, self._parameters)
            unscreened_state = replace(
                unscreened_state,
                statistics=tests.statistic[first_columns],
                dfs=tests.df[first_columns],
                screen_df=get_residual_df(fit, 0),
            )
        screened_state = replace(
            unscreened_state, allowed_mask=search.allowed_mask[first_columns] > 0
        )
        tested_count = int(unscreened_state.allowed_mask.sum())
        return stop_code, [
            Frame("candidates", unscreened_state),
            Frame("screen", screened_state, tested_term_count=tested_count),
        ]

    def _generate_step_frames(self, screening_code: int) -> Iterator[Frame]:
        """Yield the frames of a stepwise search, which fails unless `screening_code` is RUNNING."""
        fit = self._selector.fit
        search = self._selector.search
        start_search(fit, search, self._parameters)
        record_fit_failure(search, screening_code)
        yield Frame("start", self._state_extractor.extract_tested_state())
        while search.status.stop_code[0] == codes.RUNNING:
            advance_search(fit, search, self._parameters)
            if frame := build_latest_frame(self._state_extractor, self.trace.final_state):
                yield frame

    def _generate_python_frames(self) -> Iterator[Frame]:
        """Yield the first and last model of a method that runs outside the search loop."""
        dataset = self._dataset
        start_state = self._start_empty_search()
        yield Frame("start", start_state)
        self._reset_allowed_terms()
        with lock_python_methods():
            predictor = fit_python_method(
                self._selector,
                dataset.family,
                self._method,
                self._parameters,
                self._custom_selector,
                (dataset.x, dataset.response, self._row_indices),
            )
        self._selector.search.allowed_mask[dataset.first_column_indices] = start_state.allowed_mask
        extractor = self._state_extractor
        if predictor:
            yield Frame("fit", extractor.extract_predictor_state(predictor, start_state))
        else:
            yield Frame("fit", extractor.extract_final_state())

    def _extract_final_state(self) -> ModelState:
        """Return the state for the verdict frame.

        On a user's table every term gets the method's exact test, even if screening rejected it.
        """
        state = self.trace.final_state
        parameters = self._parameters
        needs_more_tests = parameters.has_tests and (
            parameters.screening_alpha or parameters.uses_likelihood_ratio
        )
        if self._dataset.replicate_data or not needs_more_tests:
            return state
        self._selector.search.allowed_mask[self._dataset.first_column_indices] = 1.0
        extractor = self._state_extractor
        extractor.uses_likelihood_ratio = parameters.uses_likelihood_ratio
        extractor.refits_all_terms = True
        return replace(
            extractor.extract_tested_state(parameters.has_own_intervals),
            allowed_mask=state.allowed_mask,
            first_half_estimates=state.first_half_estimates,
        )
