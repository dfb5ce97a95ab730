"""The linear family: a numeric response, fitted by least squares."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from statsmodels.regression.linear_model import OLS

from stepaway.engine.families.family import Family, FamilyLabels, NaiveFit
from stepaway.engine.families.linear import lasso  # noqa: F401 (registers its operations)
from stepaway.engine.families.linear.drawing import NoiseParameters
from stepaway.engine.families.linear.fit import allocate_linear_fit
from stepaway.engine.families.linear.likelihood import Gaussian
from stepaway.engine.families.linear.metrics import METRICS
from stepaway.engine.families.linear.scoring import ACCURACY_MEASURES, FIT_OUTCOMES
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.settings import Effect
from stepaway.engine.shared_data_settings import SharedDataSettings


class LinearFamily(Family):
    """Linear regression with normal errors of constant variance, tested by F tests."""

    name = "linear"
    labels = FamilyLabels(
        error_name="RMSE",
        statistic="F",
        fit_measure="R²",
        r_squared="R²",
        exp_coefficient="",
        theme_key="response",
        predictor_template="{}",
        equation_remainder="chance",
        response_note="",
        r_squared_definition="R²",
        entry_test="F test",
        removal_test="F test",
    )
    data_keys = ("sigma_y", "snr", "r_squared", "centre")
    accuracy_measures = ACCURACY_MEASURES
    fit_outcomes = FIT_OUTCOMES
    metrics = METRICS
    default_metrics = ("rmse_in", "rmse_out", "correlation_in", "correlation_out")
    likelihood = Gaussian()
    has_dispersion = True
    has_quadratic_loss = True
    needs_trial_fits = False
    is_collapsible = True
    lightgbm_objective = "regression"
    prediction_method_name = "predict"

    def get_default_effect(self, data: SharedDataSettings) -> Effect:
        return Effect()

    def check_settings(self, data: SharedDataSettings) -> None:
        """Accept all settings."""

    def make_draw_parameters(self, data: SharedDataSettings) -> NoiseParameters:
        return NoiseParameters(data.sigma_y, data.signal_to_noise or 0.0)

    def estimate_data_settings(
        self, y: Floats, outcomes: Mapping[str, float], residual_df: int
    ) -> dict[str, float]:
        """Return the residual standard error, √(RSS / `residual_df`), as `sigma_y`."""
        return {"sigma_y": max(outcomes["rmse_in"] * math.sqrt(len(y) / residual_df), 1e-6)}

    def allocate_fit(self, sample: Sample) -> Fit:
        return allocate_linear_fit(sample)

    def fit_unadjusted(
        self, response: Response, design: Floats, initial_estimates: Floats, has_diverged: bool
    ) -> NaiveFit:
        results = OLS(response.y, design).fit(method="qr")
        return NaiveFit(results, results.rsquared, results.f_pvalue)

    def convert_loss_to_error(self, mean_loss: float) -> float:
        return math.sqrt(mean_loss)

    def compute_r_squared(
        self, deviance_gain: float, baseline_deviance: float, row_count: int
    ) -> float:
        """Return 1 − RSS / baseline RSS, which is 1 − exp(−`deviance_gain` / `row_count`)."""
        return -math.expm1(-deviance_gain / row_count)

    def predict_with_estimator(self, estimator: Any, x: Floats) -> Floats:
        return np.ravel(estimator.predict(x))

    def compute_fit_measures(
        self, outcomes: Mapping[str, float], null_model_error: float
    ) -> tuple[float, float]:
        return outcomes["r_squared"], 1 - (outcomes["rmse_out"] / null_model_error) ** 2

    def is_perfect_fit(self, outcomes: Mapping[str, float], tolerance: float) -> bool:
        return outcomes["r_squared"] > 1 - tolerance


COMPONENTS = [LinearFamily()]
