"""The lasso's state, and the operations that it requires of any family's fit.

The lasso is computed as a sequence of entries and removals, because fits already implement those
and the stepper can show them. The fit's slots hold the active set: the columns with nonzero
coefficients.
"""

from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.model import Fit
from stepaway.engine.numerics.kernel import Floats, generic

# Return codes of `decrease_penalty`, other than a column index.
TARGET_REACHED = -1
PATH_ENDED = -2


class LassoState(NamedTuple):
    """A solution that minimises deviance / 2 + penalty × Σ |scaled coefficient|.

    For least squares, the residual sum of squares replaces the deviance.
    """

    penalty: Floats  # (1,) at the current solution
    free_mask: Floats  # (columns,) 1 where a column may enter
    signs: Floats  # (columns,) of the active coefficients; 0 at forced and inactive columns
    residual_correlations: Floats  # (columns,) Xᵀr, as of the last `fill_residual_correlations`
    correlation_slopes: Floats  # (columns,) d(Xᵀr) / d(penalty), if the path is piecewise linear
    coefficients: Floats  # (slots,)
    workspace: Floats  # (columns,)


def allocate_lasso_state(column_count: int) -> LassoState:
    """Return a zeroed state for `column_count` candidate columns."""
    return LassoState(np.zeros(1), *np.zeros((6, column_count)))


@generic
def decrease_penalty(fit: Fit, lasso: LassoState, target_penalty: float, tolerance: float) -> int:
    """Decrease the penalty towards `target_penalty`, until the active set changes.

    Return the index of the column that entered or left, TARGET_REACHED if none did, or PATH_ENDED
    if the solution cannot be continued. It updates `lasso.coefficients` and the model's
    intercept. `tolerance` is the convergence tolerance of a family that iterates.
    """
    raise NotImplementedError


@generic
def fill_residual_correlations(fit: Fit, lasso: LassoState) -> None:
    """Fill `lasso.residual_correlations` with Xᵀr, where r is the lasso's current residual."""
    raise NotImplementedError
