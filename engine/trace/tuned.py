"""Record a tuned path: up to the selected point, a few steps past it, and then that point."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.lasso import fill_residual_correlations
from stepaway.engine.fitting.model import set_model
from stepaway.engine.numerics.kernel import Ints
from stepaway.engine.search.path import get_move
from stepaway.engine.trace.frames import Frame, ModelState, Trace, TuningChoice
from stepaway.engine.trace.snapshot import StateExtractor
from stepaway.engine.trace.stepping import ACTIONS, build_latest_frame
from stepaway.engine.tuning import paths
from stepaway.engine.tuning.curve import select_path_point
from stepaway.engine.tuning.penalty_paths import PRIOR_POINT_COUNT, RIDGE_POINT_COUNT
from stepaway.engine.tuning.workspace import (
    FIRST_MOMENT,
    MAX_PENALTY_COUNT,
    PATH_ESTIMATE,
    RELAXATION_GAMMAS,
    SELECTED_GAMMA,
    SELECTED_POINT,
)

_MIN_OVERSHOOT_STEPS = 4  # steps past the selected point, to show that the error rises again


class TunedPathTracer:
    """Produces the frames of a method that follows one of the paths in `tuning/paths.py`."""

    def __init__(self, extractor: StateExtractor, trace: Trace, row_indices: Ints) -> None:
        """Prepare to tune on `row_indices`, which must be loaded in the extractor's selector."""
        selector = extractor.selector
        self._state_extractor = extractor
        self._dataset = extractor.dataset
        self._parameters = extractor.parameters
        self._trace = trace
        self._row_indices = row_indices
        self._search = selector.search
        self._tuning = selector.tuning
        self._path_arguments = (selector.fit, selector.search, selector.tuning, self._parameters)
        # Holds penalised coefficients for display, so that the path's own fit is not modified.
        self._display_fit = self._dataset.family.allocate_fit(selector.fit.sample)

    def generate_frames(self) -> Iterator[Frame]:
        """Select a point, then follow the path again and yield its frames.

        The caller must add each frame to the trace before it requests the next one. This method
        sets the trace's `tuning_choice`, unless the fit fails or the result is a posterior.
        """
        dataset = self._dataset
        extractor = self._state_extractor
        status = self._search.status
        select_path_point(*self._path_arguments, dataset.x, dataset.response, self._row_indices)
        if not status.has_failed[0]:
            paths.begin_path(*self._path_arguments)
        if status.has_failed[0]:
            yield Frame("start", extractor.extract_tested_state())
            return
        if self._parameters.path_kind in (paths.RIDGE, paths.PRIOR):
            yield from self._generate_shrinkage_frames()
        else:
            yield from self._generate_move_frames()
        paths.fit_selected_point(*self._path_arguments)
        if self._parameters.has_posterior:
            yield Frame("fit", extractor.extract_final_state(), penalty=1.0)
            return
        self._record_choice(len(self._trace.frames) - 1)
        assert self._trace.tuning_choice is not None
        selected_frame = self._trace.frames[self._trace.tuning_choice.frame_index]
        state = replace(
            extractor.extract_final_state(),
            residual_correlations=selected_frame.state.residual_correlations,
        )
        yield Frame(
            "chosen",
            state,
            penalty=selected_frame.penalty,
            tuning_error=self._interpolate_tuning_error(self._selected_point_index),
        )

    @property
    def _selected_point_index(self) -> int:
        return int(self._tuning.curve.selected_indices[SELECTED_POINT])

    @property
    def _point_index(self) -> int:
        return int(self._tuning.path_position.point_index[0])

    def _generate_shrinkage_frames(self) -> Iterator[Frame]:
        """Yield frames with increasing penalties, from the smallest, which is nearly no penalty."""
        selected_point = self._selected_point_index
        if self._parameters.has_posterior:
            points = list(range(PRIOR_POINT_COUNT - 1, 1, -1))
        else:
            first_point = min(
                selected_point + 2 * _MIN_OVERSHOOT_STEPS, self._tuning.curve.point_count[0] - 1
            )
            last_point = max(selected_point - _MIN_OVERSHOOT_STEPS, 1)
            nearby_points = range(max(first_point, 12), last_point - 1, -1)
            points = list(dict.fromkeys([RIDGE_POINT_COUNT - 1, *nearby_points]))
        for point in points:
            self._advance_path(point)
            yield self._annotate_frame(
                Frame("start" if point == points[0] else "point", self._extract_state())
            )
        if selected_point == 0:
            paths.begin_path(*self._path_arguments)
            yield self._annotate_frame(Frame("point", self._extract_state()))

    def _generate_move_frames(self) -> Iterator[Frame]:
        """Yield a frame for each change of model, until a few steps past the selected point."""
        trace = self._trace
        status = self._search.status
        direction = -1 if paths.IS_DESCENDING[self._parameters.path_kind] else 1
        overshoot_count = 0
        yield self._annotate_frame(Frame("start", self._extract_state()))
        while status.stop_code[0] == codes.RUNNING:
            previous_move_count = int(status.move_count[0])
            previous_point = self._point_index
            self._advance_path(previous_point + direction)
            if status.has_failed[0]:
                return
            if frame := self._build_move_frame(previous_move_count, previous_point):
                if trace.tuning_choice:
                    overshoot_count += 1
                yield self._annotate_frame(frame)
            if trace.tuning_choice:
                selected_state = trace.frames[trace.tuning_choice.frame_index].state
                max_overshoot = max(_MIN_OVERSHOOT_STEPS, len(selected_state.column_indices) // 2)
                if overshoot_count >= max_overshoot:
                    return
                if math.isnan(self._interpolate_tuning_error(self._point_index)):
                    return

    def _build_move_frame(self, previous_move_count: int, previous_point: int) -> Frame | None:
        """Return the frame of the latest advance along the path, or None if it needs no frame."""
        search = self._search
        path_kind = self._parameters.path_kind
        is_new_point = self._point_index != previous_point
        if path_kind in (paths.FORWARD, paths.BACKWARD):
            return build_latest_frame(self._state_extractor, self._trace.final_state)
        if path_kind == paths.SUBSETS:
            return Frame("point", self._extract_state()) if is_new_point else None
        if search.status.move_count[0] != previous_move_count:
            move = get_move(search.path, search.path.length[0] - 1)
            term_index = int(self._dataset.term_by_column[move.term])
            return Frame(ACTIONS[move.action], self._extract_state(), term_index)
        if is_new_point and self._point_index == self._selected_point_index:
            return Frame("point", self._extract_state())
        return None

    def _advance_path(self, target_point: int) -> None:
        paths.advance_path(self._parameters.path_kind, *self._path_arguments, target_point)

    def _extract_state(self) -> ModelState:
        """Return the model at the current point of the path."""
        tuning = self._tuning
        extractor = self._state_extractor
        if self._parameters.path_kind in (paths.FORWARD, paths.BACKWARD, paths.SUBSETS):
            return extractor.extract_tested_state()
        set_model(
            self._display_fit,
            tuning.intercepts[PATH_ESTIMATE],
            tuning.coefficients[PATH_ESTIMATE],
            tuning.support,
        )
        if self._parameters.path_kind != paths.LASSO:
            return extractor.extract_untested_state(self._display_fit)
        lasso = tuning.lasso
        fill_residual_correlations(extractor.selector.fit, lasso)
        relative_correlations = np.where(
            lasso.free_mask > 0,
            abs(lasso.residual_correlations) / (lasso.penalty[0] or 1),
            codes.UNTESTABLE,
        )
        max_by_term = np.maximum.reduceat(relative_correlations, self._dataset.first_column_indices)
        return replace(
            extractor.extract_untested_state(self._display_fit), residual_correlations=max_by_term
        )

    def _annotate_frame(self, frame: Frame) -> Frame:
        """Return `frame` with the current penalty and tuning error.

        It must be the next frame of the trace, since its index is recorded at the selected point.
        """
        path_position = self._tuning.path_position
        path_kind = self._parameters.path_kind
        penalty = float(path_position.penalty[0])
        if path_kind != paths.LASSO:
            point = float(self._point_index)
        elif penalty:  # the lasso's moves fall between the points of its logarithmic grid
            grid_fraction = math.log(
                penalty / path_position.max_penalty[0], path_position.min_penalty_ratio[0]
            )
            point = max(grid_fraction * (MAX_PENALTY_COUNT - 1), 0.0)
        else:
            point = 0.0
        if self._point_index == self._selected_point_index and not self._parameters.has_posterior:
            self._record_choice(len(self._trace.frames))
        is_penalised = path_kind in (paths.LASSO, paths.RIDGE, paths.PRIOR)
        return replace(
            frame,
            penalty=penalty if is_penalised else None,
            tuning_error=self._interpolate_tuning_error(point),
        )

    def _record_choice(self, frame_index: int) -> None:
        """Set the trace's `tuning_choice` to the frame at `frame_index`, unless it is set."""
        if self._trace.tuning_choice is not None:
            return
        curve = self._tuning.curve
        gamma_count = len(RELAXATION_GAMMAS) if self._parameters.is_relaxed else 1
        min_loss = float(
            curve.mean_loss_moments[FIRST_MOMENT, :gamma_count, : curve.point_count[0]].min()
        )
        self._trace.tuning_choice = TuningChoice(
            frame_index,
            self._dataset.family.convert_loss_to_error(min_loss),
            RELAXATION_GAMMAS[curve.selected_indices[SELECTED_GAMMA]],
        )

    def _interpolate_tuning_error(self, point: float) -> float:
        """Return the tuning error at a fractional point index, or NaN past the curve's end."""
        curve = self._tuning.curve
        losses = curve.mean_loss_moments[
            FIRST_MOMENT, curve.selected_indices[SELECTED_GAMMA], : curve.point_count[0]
        ]
        if not len(losses):
            return math.nan
        loss = float(np.interp(point, np.arange(len(losses)), losses, right=np.nan))
        if not math.isfinite(loss):
            return math.nan
        return self._dataset.family.convert_loss_to_error(loss)
