"""A family's link, variance and loss functions, shared by compiled fits and Python callers.

Each family defines a record class with no fields, and registers its formulas for that class. Every
function here takes such a record as `likelihood`, and η for the linear predictor, which includes
any offset. A family must register those that raise `NotImplementedError`. The rest follow from
them where the loss is a sum over rows and the link is canonical.
"""

from typing import Any

from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Values, elementwise, generic, in_place, summed
from stepaway.engine.numerics.linalg import sum_values

type Likelihood = Any


@generic
def compute_mean(likelihood: Likelihood, eta: Values) -> Values:
    """Return the response's mean μ at η: the inverse link."""
    raise NotImplementedError


@generic
def compute_link(likelihood: Likelihood, mean: float) -> float:
    """Return the η at which the response's mean is `mean`."""
    raise NotImplementedError


@generic
def compute_variance(likelihood: Likelihood, mean: Values) -> Values:
    """Return the variance function V(μ), which for a canonical link is also dμ/dη."""
    raise NotImplementedError


@generic
def compute_row_loss(likelihood: Likelihood, eta: Values, y: Values) -> Values:
    """Return a row's loss: minus its log likelihood, or its squared error for least squares."""
    raise NotImplementedError


@generic
def fit_null_intercept(likelihood: Likelihood, response: Response, row_count: int) -> float:
    """Return the intercept of the model with no variables, on the first `row_count` rows."""
    return compute_link(likelihood, sum_values(response.y[:row_count]) / row_count)


@generic
def compute_total_loss(likelihood: Likelihood, eta: Floats, response: Response) -> float:
    """Return the loss of the first len(`eta`) rows of `response`."""
    return _sum_row_losses(eta, likelihood, response.y)


@generic
def replace_by_row_losses(likelihood: Likelihood, eta: Floats, response: Response) -> None:
    """Overwrite each element of `eta` with its row's loss."""
    _replace_by_row_losses(eta, likelihood, response.y)


@generic
def fill_derivatives(
    likelihood: Likelihood, eta: Floats, response: Response, residual: Floats, weight: Floats
) -> None:
    """Fill `residual` with y − μ, and `weight` with V(μ), for len(`residual`) rows.

    They are minus the first derivative of a row's half deviance in η, and the second derivative.
    """
    _fill_means(residual, likelihood, eta)
    _fill_variances(weight, likelihood, residual)
    _replace_by_residuals(residual, response.y)


@generic
def convert_loss_to_deviance(likelihood: Likelihood, loss: float, row_count: int) -> float:
    """Return minus twice the log likelihood of `row_count` rows whose total loss is `loss`."""
    return 2 * loss


@generic
def compute_deviance_gain(
    likelihood: Likelihood, statistic: float, df: int, residual_df: int, row_count: int
) -> float:
    """Return the decrease in deviance that a likelihood-ratio test's `statistic` corresponds to.

    `df` is the number of columns tested, and `residual_df` is that of the larger model.
    """
    return statistic


@generic
def measure_accuracy(likelihood: Likelihood, eta: Floats, response: Response, out: Floats) -> None:
    """Fill the start of `out` with the family's `accuracy_measures` of the predictions `eta`."""
    raise NotImplementedError


def _evaluate_row_loss(eta: Values, likelihood: Likelihood, y: Values) -> Values:
    """Return `compute_row_loss`, with `eta` first as `summed` and `in_place` require."""
    return compute_row_loss(likelihood, eta, y)


_sum_row_losses = summed(_evaluate_row_loss)
_replace_by_row_losses = in_place(_evaluate_row_loss)


@elementwise
def _fill_means(likelihood: Likelihood, eta: Values) -> Values:
    """Fill the output vector with the means μ, the inverse link of `eta`."""
    return compute_mean(likelihood, eta)


@elementwise
def _fill_variances(likelihood: Likelihood, mean: Values) -> Values:
    """Fill the output vector with the variance function of `mean`."""
    return compute_variance(likelihood, mean)


@in_place
def _replace_by_residuals(mean: Values, y: Values) -> Values:
    return y - mean
