"""Bayesian regression: a normal prior on each slope, and flat priors on the intercept and log σ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.methods.procedure import DataShape, MethodSettings, PenalizedProcedure
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.settings import (
    Coefficient,
    NamedValues,
    PositiveNumber,
    SettingError,
    Settings,
)
from stepaway.engine.tuning import paths


class NormalPrior(Settings):
    """The prior mean and standard deviation of one named coefficient."""

    mean: Coefficient = 0.0
    sd: PositiveNumber


class PriorSettings(Settings):
    """The prior: given σ, a slope has mean `prior_mean` and SD σ · `prior_sd` / `prior_sigma`."""

    prior_mean: Coefficient = Field(0.0, description="each coefficient's prior mean")
    prior_sd: PositiveNumber | None = Field(None, description="each coefficient's prior SD")
    prior_sigma: PositiveNumber | None = Field(None, description="prior estimate of sigma_y")
    prior: NamedValues[NormalPrior] = Field(
        (), description="an expert's: x1 = { mean = 1, sd = 0.5 }"
    )


class Bayes(PenalizedProcedure):
    """Computes the conjugate posterior of the full linear model, with no selection or tuning."""

    name = "bayes"
    extra_settings = (PriorSettings,)
    selects_terms = False
    has_tests = False
    has_posterior = True
    is_always_tuned = False

    def get_path_kind(self, method: MethodSettings) -> int:
        return paths.PRIOR

    def check_settings(self, method: MethodSettings) -> None:
        for key in ("prior_sd", "prior_sigma"):
            if getattr(method, key) is None:
                raise SettingError(key, "bayes needs it, and it has no default; set a number > 0")

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:
        if not shape.family.has_quadratic_loss:
            raise SettingError(
                "procedure",
                f"bayes is conjugate for a linear response only, got {shape.family.name}",
            )

    def describe_settings(self, method: MethodSettings) -> str:
        prior = method.get_extra_settings(PriorSettings)
        default_prior = f"{prior.prior_mean:g} ± {prior.prior_sd:g} at σ = {prior.prior_sigma:g}"
        if not prior.prior:
            return f" with prior {default_prior}"
        noun = "priors" if len(prior.prior) > 1 else "prior"
        return f" with {len(prior.prior):,} {noun} by name, else {default_prior}"


def build_prior_array(
    method: MethodSettings, column_labels: Sequence[str], forced_column_mask: NDArray[Any]
) -> Floats:
    """Return a (2, columns) array of the prior means and the penalties, (`prior_sigma` / SD)².

    A column in `forced_column_mask` has a flat prior, unless the key `prior` names it.
    """
    prior = method.get_extra_settings(PriorSettings)
    assert prior.prior_sd is not None
    assert prior.prior_sigma is not None
    means = np.full(len(column_labels), prior.prior_mean)
    standard_deviations = np.where(forced_column_mask, np.inf, prior.prior_sd)
    column_by_label = (
        {label: column for column, label in enumerate(column_labels)} if prior.prior else {}
    )
    for name, named_prior in prior.prior:
        column = find_index_by_name(name, column_by_label, "prior")
        means[column] = named_prior.mean
        standard_deviations[column] = named_prior.sd
    return np.array([means, (prior.prior_sigma / standard_deviations) ** 2])


COMPONENTS = [Bayes()]
