"""The preallocated workspace of tuning, including the current position on a path."""

from typing import NamedTuple

import numpy as np

from stepaway.engine.families import Family
from stepaway.engine.fitting.lasso import LassoState, allocate_lasso_state
from stepaway.engine.fitting.model import Fit, update_estimates
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import assign_values, scatter_values
from stepaway.engine.search.subset import SubsetTree, allocate_subset_tree
from stepaway.engine.tuning.folds import FoldWorkspace, allocate_fold_workspace
from stepaway.engine.tuning.quadratic_penalty import PenalisedFit, allocate_penalised_fit

# A relaxed estimate is γ × the lasso's + (1 − γ) × that of the unpenalised refit.
RELAXATION_GAMMAS = (1.0, 0.75, 0.5, 0.25, 0.0)
MAX_PENALTY_COUNT = 100  # points on the lasso's path

# Indices along the first axis of `Tuning.coefficients` and `Tuning.intercepts`.
PATH_ESTIMATE, REFIT_ESTIMATE = range(2)
# Indices along the first axis of a `ValidationCurve`'s loss moments.
FIRST_MOMENT, SECOND_MOMENT = range(2)
# Indices into `ValidationCurve.selected_indices`.
SELECTED_POINT, SELECTED_GAMMA = range(2)


class PathPosition(NamedTuple):
    """The current point of a path. Each field is (1,), so that kernels can update it."""

    point_index: Ints  # counted from the simplest model
    complexity: Ints  # of the model, in the path's own units, such as terms
    row_count: Ints  # that the loaded sample represents, even if it is compressed
    is_final_fit: Ints  # the loaded rows are those of the final fit, and not a fold's
    penalty: Floats  # per row, on standardised columns
    max_penalty: Floats  # the first penalty of the grid, or 0 until the grid is set
    min_penalty_ratio: Floats  # the lasso's last penalty, as a proportion of `max_penalty`


class ValidationCurve(NamedTuple):
    """The held-out loss at each point of a path, for each of the RELAXATION_GAMMAS."""

    # (2, gammas, points) one fold's mean loss, and a second moment for its standard error: the
    # square of that mean under cross-validation, or else the mean of the rows' squared losses
    fold_loss_moments: Floats
    mean_loss_moments: Floats  # the same, averaged over the folds
    mean_complexities: Floats  # (points,) averaged over the folds
    point_count: Ints  # (1,) points with a valid loss in every fold
    selected_indices: Ints  # (2,) of the selected point, and of the selected gamma


class Tuning(NamedTuple):
    """The workspace for following any path and selecting a point on it."""

    path_position: PathPosition
    curve: ValidationCurve
    # The model at the current point, and its unpenalised refit if the method is relaxed.
    coefficients: Floats  # (2, columns) of the scaled columns
    support: Floats  # (columns,) 1 at each column of the model
    ones: Floats  # (columns,)
    intercepts: Floats  # (2,) NaN for a refit that has no estimates
    unscreened_mask: Floats  # (columns,) the terms that are allowed before any screen
    forced_column_mask: Floats  # (columns,) 1 at each column of a forced term
    column_sds: Floats  # (columns,) standard deviations over all the rows
    priors: Floats  # (methods, 2, columns) the means, and the precisions (prior_sigma / sd)²
    predictions: Floats  # (3, rows) of the two estimates, and then workspace for the losses
    validation_x: Floats  # (columns, validation rows)
    validation_response: Response
    folds: FoldWorkspace
    lasso: LassoState
    relaxed_fit: Fit  # the unpenalised refit of the lasso's active set
    penalised_fit: PenalisedFit
    subset_tree: SubsetTree


def allocate_tuning(
    sample: Sample,
    family: Family,
    method_count: int,
    validation_x: Floats,
    validation_response: Response,
) -> Tuning:
    """Return a workspace for tuning `method_count` methods on `sample`.

    It allocates for every kind of path, since pages that are never written use no memory.
    """
    column_count = len(sample.x)
    row_count = len(sample.response.y)
    max_point_count = max(column_count + 1, MAX_PENALTY_COUNT)
    moments_shape = (2, len(RELAXATION_GAMMAS), max_point_count)
    point_index, complexity, loaded_row_count, is_final_fit, point_count = np.zeros(
        (5, 1), np.int64
    )
    return Tuning(
        path_position=PathPosition(
            point_index=point_index,
            complexity=complexity,
            row_count=loaded_row_count,
            is_final_fit=is_final_fit,
            penalty=np.zeros(1),
            max_penalty=np.zeros(1),
            min_penalty_ratio=np.zeros(1),
        ),
        curve=ValidationCurve(
            fold_loss_moments=np.zeros(moments_shape),
            mean_loss_moments=np.zeros(moments_shape),
            mean_complexities=np.zeros(max_point_count),
            point_count=point_count,
            selected_indices=np.zeros(2, np.int64),
        ),
        coefficients=np.zeros((2, column_count)),
        support=np.zeros(column_count),
        ones=np.ones(column_count),
        intercepts=np.zeros(2),
        unscreened_mask=np.zeros(column_count),
        forced_column_mask=np.zeros(column_count),
        column_sds=np.zeros(column_count),
        priors=np.zeros((method_count, 2, column_count)),
        predictions=np.zeros((3, max(row_count, len(validation_response.y)))),
        validation_x=validation_x,
        validation_response=validation_response,
        folds=allocate_fold_workspace(
            column_count, sample.response, family.is_binary, family.has_quadratic_loss
        ),
        lasso=allocate_lasso_state(column_count),
        relaxed_fit=family.allocate_fit(sample),
        penalised_fit=allocate_penalised_fit(column_count, row_count, family.has_quadratic_loss),
        subset_tree=allocate_subset_tree(),
    )


@kernel
def store_coefficients(
    tuning: Tuning, estimate_kind: int, column_indices: Ints, coefficients: Floats, intercept: float
) -> None:
    """Store a model in `tuning` as its PATH_ESTIMATE or REFIT_ESTIMATE, as `estimate_kind` says.

    `coefficients` is in the order of `column_indices`, and other columns get 0. A PATH_ESTIMATE
    also sets `tuning.support`.
    """
    assign_values(tuning.coefficients[estimate_kind], 0.0)
    scatter_values(tuning.coefficients[estimate_kind], column_indices, coefficients)
    tuning.intercepts[estimate_kind] = intercept
    if estimate_kind == PATH_ESTIMATE:
        assign_values(tuning.support, 0.0)
        scatter_values(tuning.support, column_indices, tuning.ones)


@kernel
def store_fit_coefficients(tuning: Tuning, estimate_kind: int, fit: Fit) -> None:
    """Update the estimates of `fit`, and store them with `store_coefficients`."""
    model = fit.model
    update_estimates(fit)
    column_indices = model.column_indices[: model.column_count[0]]
    store_coefficients(
        tuning, estimate_kind, column_indices, model.coefficients, model.intercept[0]
    )
