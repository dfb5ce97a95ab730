"""Record a selection whose moves the user makes, on the same data as an automatic search."""

from dataclasses import replace

import numpy as np

from stepaway.engine.fitting import codes
from stepaway.engine.methods import Method
from stepaway.engine.methods.selector import load_rows
from stepaway.engine.search.initialization import fit_terms
from stepaway.engine.trace.frames import Frame, Trace
from stepaway.engine.trace.snapshot import StateExtractor


class ManualSelection:
    """Applies the user's moves. Each change replaces `trace` with a new object."""

    def __init__(self, reference_trace: Trace, frame_index: int) -> None:
        """Start from the model at `frame_index` of `reference_trace`.

        If that model is penalised or cannot be refitted, start from the forced terms alone.
        """
        dataset = reference_trace.dataset
        state = reference_trace.frames[frame_index].state
        method = Method(
            procedure="bidirectional",
            **{key: getattr(reference_trace.method, key) for key in ("enter", "keep", "nuisance")},
        )
        parameters = method.build_parameters()
        self.trace = Trace(
            dataset,
            method,
            reference_trace=reference_trace,
            oracle_error=reference_trace.oracle_error,
        )
        selector = dataset.create_selector([method], is_traced=True)
        self._selector = selector
        self._state_extractor = StateExtractor(
            dataset, selector, parameters, uses_likelihood_ratio=False
        )
        load_rows(selector, parameters, dataset.x, dataset.response, selector.all_row_indices)
        allowed_mask = reference_trace.frames[0].state.allowed_mask
        selector.search.allowed_mask[dataset.first_column_indices] = allowed_mask
        if np.isnan(state.deviance) or self._fit_terms(state.term_indices):
            self._fit_terms(())
        self.trace.frames.append(Frame("start", self._state_extractor.extract_tested_state()))

    def _fit_terms(self, term_indices: tuple[int, ...]) -> codes.StopReason | None:
        """Fit the forced terms and `term_indices`. Return the reason for a failure, or None."""
        dataset = self.trace.dataset
        term_mask = np.zeros(len(dataset.x))
        term_mask[dataset.first_column_indices[list(term_indices)]] = 1.0
        self._state_extractor.entry_order = list(term_indices)
        stop_code = fit_terms(
            self._selector.fit, term_mask, self._selector.search, self._state_extractor.parameters
        )
        if stop_code in (codes.RUNNING, codes.PERFECT_FIT):
            return None
        return codes.STOP_REASONS[stop_code]

    def toggle_term(self, term_index: int) -> str:
        """Add a candidate or remove a term. Return "", or the reason why that is impossible."""
        dataset = self.trace.dataset
        previous_state = self.trace.final_state
        model_terms = previous_state.term_indices
        if dataset.terms[term_index].is_forced:
            return "it is kept in every model"
        for child, parent in dataset.parent_pairs:
            if parent == term_index and child in model_terms:
                return f"{dataset.terms[child].name} needs it"
            if child == term_index and parent not in model_terms:
                return f"it needs {dataset.terms[parent].name}"
        test = previous_state.get_term_test(term_index)
        if test is None:
            return "it adds nothing to this model, or there are no rows to spare"
        is_removal = term_index in model_terms
        if is_removal:
            new_terms = tuple(index for index in model_terms if index != term_index)
        else:
            new_terms = (*model_terms, term_index)
        if stop_reason := self._fit_terms(new_terms):
            return f"that ends in {stop_reason}"
        tested_count = int((np.delete(previous_state.statistics, model_terms) >= 0).sum())
        state = self._state_extractor.extract_tested_state()
        frame = Frame("remove" if is_removal else "enter", state, term_index, test, tested_count)
        self._replace_frames(*self.trace.frames, frame)
        return ""

    def undo_move(self) -> bool:
        """Remove the latest frame. Return False if only the starting frame is left."""
        if len(self.trace.frames) == 1:
            return False
        self._replace_frames(*self.trace.frames[:-1])
        return True

    def finish_selection(self) -> None:
        """Append the verdict frame, unless the trace is already finished."""
        if self.trace.stop_reason is None:
            self._replace_frames(*self.trace.frames, Frame("verdict", self.trace.final_state))

    def _replace_frames(self, *frames: Frame) -> None:
        """Set `trace` to a new trace of `frames`, since a view may still hold the old one."""
        stop_reason = codes.StopReason.NO_SEARCH if frames[-1].action == "verdict" else None
        trace = replace(self.trace, frames=list(frames[:-1]), stop_reason=stop_reason)
        trace.add_frame(frames[-1])
        self.trace = trace
