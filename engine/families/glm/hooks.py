"""Functions that a GLM family may register in addition to its likelihood's formulas.

Each dispatches on `likelihood`. Only `compute_null_deviance` is required. The bounds only avoid
trial fits, so a family without them gives the same results. G is a term's likelihood-ratio
statistic.
"""

import math

from stepaway.engine.families.glm.state import GlmFit
from stepaway.engine.fitting.likelihood import Likelihood
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, generic


@generic
def compute_null_deviance(likelihood: Likelihood, response: Response, row_count: int) -> float:
    """Return the deviance of the model with no variables, on the first `row_count` rows."""
    raise NotImplementedError


@generic
def is_completely_separated(likelihood: Likelihood, residual: Floats) -> bool:
    """Return whether `residual`, y − μ, proves that every row is fitted exactly in the limit."""
    return False


@generic
def has_finite_slope(likelihood: Likelihood, predictor: Floats, y: Floats) -> bool:
    """Return whether the regression of `y` on `predictor` alone has a finite estimate."""
    return True


@generic
def bound_deviance_decrease(
    likelihood: Likelihood, eta_change: Floats, residual: Floats, y: Floats
) -> float:
    """Return an upper bound on the current deviance minus the model's minimum deviance.

    `eta_change` is the change in η of a Newton step under the current weights.
    """
    return math.inf


@generic
def bound_all_entries(likelihood: Likelihood, fit: GlmFit, score_statistics: Floats) -> None:
    """Tighten the upper bounds on G in `fit.lr_bounds`, from the candidates' `score_statistics`."""


@generic
def bound_all_removals(likelihood: Likelihood, fit: GlmFit, wald_statistics: Floats) -> None:
    """Tighten the lower bounds on G in `fit.lr_bounds`, from the model's `wald_statistics`."""


@generic
def bound_block_entries(likelihood: Likelihood, fit: GlmFit, column_count: int) -> None:
    """Tighten the upper bounds on G for the first `column_count` columns of `fit.block`."""


@generic
def bound_block_removals(
    likelihood: Likelihood, fit: GlmFit, column_count: int, threshold: float
) -> None:
    """Try to prove G > `threshold` for the first `column_count` columns of `fit.block`."""
