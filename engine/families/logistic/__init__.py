"""The logistic family: a binary response, fitted by maximum likelihood."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
lazy from statsmodels.discrete.discrete_model import Logit

from stepaway.engine.families.family import FamilyLabels, NaiveFit
from stepaway.engine.families.glm.family import GlmFamily
from stepaway.engine.families.logistic import deviance_bounds  # noqa: F401 (registers its hooks)
from stepaway.engine.families.logistic.drawing import EventParameters
from stepaway.engine.families.logistic.likelihood import Binomial, logit
from stepaway.engine.families.logistic.scoring import ACCURACY_MEASURES
from stepaway.engine.fitting import codes
from stepaway.engine.fitting.response import Response
from stepaway.engine.metric import (
    make_in_out_metrics,
    make_proportion_metric,
    make_stop_reason_metric,
)
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.settings import Effect, SettingError
from stepaway.engine.shared_data_settings import SharedDataSettings


class LogisticFamily(GlmFamily):
    """Logistic regression of a response that is 1 for an event, and otherwise 0."""

    name = "logistic"
    labels = FamilyLabels(
        error_name="log loss",
        statistic="χ²",
        fit_measure="AUC",
        r_squared="McFadden R²",
        exp_coefficient="odds ratio",
        theme_key="event",
        predictor_template="log odds of {}",
        equation_remainder="a constant",
        response_note=", which is 1 for an event",
        r_squared_definition="McFadden's R², 1 − deviance / null deviance,",
        entry_test="score test",
        removal_test="Wald test",
    )
    data_keys = ("base_rate",)
    accuracy_measures = ACCURACY_MEASURES
    metrics = (
        *make_in_out_metrics(
            "auc",
            "AUC",
            "area under the ROC curve: the probability that an event is ranked above a non-event",
        ),
        *make_in_out_metrics(
            "log_loss", "log loss", "mean of −log(probability given to the observed outcome)"
        ),
        *make_in_out_metrics("brier", "Brier", "mean squared error of the predicted probabilities"),
        make_stop_reason_metric("separation", "separation", codes.SEPARATION),
        make_proportion_metric(
            "partial_separation",
            "partial separation",
            "share in which some estimate has no finite value",
            lambda outcomes: outcomes.infinite > 0,
            "infinite",
        ),
        make_stop_reason_metric("no_convergence", "no convergence", codes.NO_CONVERGENCE),
    )
    default_metrics = ("log_loss_in", "log_loss_out", "auc_in", "auc_out")
    likelihood = Binomial()
    is_binary = True
    lightgbm_objective = "binary"
    prediction_method_name = "predict_proba"

    def get_default_effect(self, data: SharedDataSettings) -> Effect:
        # Odds ratios of 1.6 to 2.7 per standard deviation: detectable, yet far from separation.
        return Effect(min=0.5 / data.sigma_x, max=1 / data.sigma_x)

    def check_settings(self, data: SharedDataSettings) -> None:
        if data.centre:
            raise SettingError("centre", "it must be false for a logistic response, got true")

    def make_draw_parameters(self, data: SharedDataSettings) -> EventParameters:
        return EventParameters(data.base_rate)

    def estimate_data_settings(
        self, y: Floats, outcomes: Mapping[str, float], residual_df: int
    ) -> dict[str, float]:
        return {"base_rate": min(max(float(y.mean()), 0.001), 0.999)}

    def check_response(self, y: Floats) -> None:
        is_valid = np.isin(y, (0, 1))
        if not is_valid.all():
            raise ValueError(f"y must be 0 or 1 for a logistic response, got {y[~is_valid][0]}")

    def fit_unadjusted(
        self, response: Response, design: Floats, initial_estimates: Floats, has_diverged: bool
    ) -> NaiveFit:
        options = {"maxiter": 0, "warn_convergence": False} if has_diverged else {}
        results = Logit(response.y, design).fit(initial_estimates, disp=False, **options)
        return NaiveFit(results, results.prsquared, results.llr_pvalue)

    def compute_naive_forecasts(self, response: Response, latest_response: Response) -> list[float]:
        """Return only the log odds of the event rate, smoothed so that they are finite.

        `latest_response` is unused, since a single binary outcome is too noisy to forecast from.
        """
        return [logit((response.y.sum() + 0.5) / (len(response.y) + 1))]

    def clip_diverged_predictions(self, predictions: Floats, row_count: int) -> Floats:
        """Clip `predictions` to the smoothed log odds of `row_count` identical outcomes."""
        limit = math.log(2 * row_count + 1)
        return np.clip(predictions, -limit, limit)

    def predict_with_estimator(self, estimator: Any, x: Floats) -> Floats:
        probabilities = np.maximum(estimator.predict_proba(x), 1e-15)
        non_event_probability, event_probability = probabilities.T
        return np.asarray(np.log(event_probability / non_event_probability))

    def compute_fit_measures(
        self, outcomes: Mapping[str, float], null_model_error: float
    ) -> tuple[float, float]:
        return outcomes["auc_in"], outcomes["auc_out"]


COMPONENTS = [LogisticFamily()]
