"""The normal likelihood with an identity link, and with its variance profiled out."""

import math
from typing import NamedTuple

from stepaway.engine.fitting.likelihood import (
    compute_deviance_gain,
    compute_link,
    compute_mean,
    compute_row_loss,
    compute_variance,
    convert_loss_to_deviance,
)
from stepaway.engine.numerics.kernel import Values


class Gaussian(NamedTuple):
    """The record on which `fitting/likelihood.py` dispatches to the formulas of this module."""


@compute_mean.register(Gaussian)
def _compute_mean(likelihood: Gaussian, eta: Values) -> Values:
    return eta


@compute_link.register(Gaussian)
def _compute_link(likelihood: Gaussian, mean: float) -> float:
    return mean


@compute_variance.register(Gaussian)
def _compute_variance(likelihood: Gaussian, mean: Values) -> Values:
    return 1.0


@compute_row_loss.register(Gaussian)
def _compute_row_loss(likelihood: Gaussian, eta: Values, y: Values) -> Values:
    return (eta - y) * (eta - y)


@convert_loss_to_deviance.register(Gaussian)
def _convert_loss_to_deviance(likelihood: Gaussian, loss: float, row_count: int) -> float:
    """Return n (log(2π RSS / n) + 1), where RSS is `loss`. It is finite for a perfect fit."""
    return row_count * (math.log(2 * math.pi * max(loss, 1e-280) / row_count) + 1)


@compute_deviance_gain.register(Gaussian)
def _compute_deviance_gain(
    likelihood: Gaussian, statistic: float, df: int, residual_df: int, row_count: int
) -> float:
    """Return n log(RSS without the term / RSS with it), from the term's F `statistic`."""
    return row_count * math.log1p(statistic * df / residual_df)
