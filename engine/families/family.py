"""The interface of a model family. Code outside a family's package never branches on its name."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stepaway.engine.fitting.likelihood import (
    Likelihood,
    compute_mean,
    compute_total_loss,
    convert_loss_to_deviance,
    fit_null_intercept,
)
from stepaway.engine.fitting.model import Fit
from stepaway.engine.fitting.response import Response, add_offset
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.metric import Metric
from stepaway.engine.numerics.kernel import Floats, generic
from stepaway.engine.settings import Effect, Settings
from stepaway.engine.shared_data_settings import SharedDataSettings


class FamilyLabels(NamedTuple):
    """The words that the screen and the reports use for a family."""

    error_name: str  # of the measure of prediction error
    statistic: str  # the symbol of the test statistic
    fit_measure: str  # the name of the measure that `compute_fit_measures` returns
    r_squared: str  # the name of the measure that `compute_r_squared` returns
    exp_coefficient: str  # the name of exp(coefficient), or "" if it has no interpretation
    theme_key: str  # the key under which a theme names this type of response
    predictor_template: str  # what the linear predictor equals, with {} for the response's name
    equation_remainder: str  # what the generating equation adds to its terms
    response_note: str  # follows the response's name where it is introduced
    r_squared_definition: str  # the name of that R², with its formula if it is not the usual one
    entry_test: str  # the name of the default test for adding a term
    removal_test: str  # the name of the default test for removing a term


class NaiveFit(NamedTuple):
    """A statsmodels fit of the selected model, with no adjustment for selection."""

    results: Any  # the statsmodels results object
    r_squared: float
    overall_p_value: float  # of the test against the null model


class Family(ABC):
    """A type of response, with its likelihood, its fit and its metrics.

    A family registers the formulas of `fitting/likelihood.py` for the class of `likelihood`. It
    also registers the operations of `fitting/model.py` for the class of its fit, and the generic
    functions at the end of this module.
    """

    name: ClassVar[str]
    labels: ClassVar[FamilyLabels]
    data_keys: ClassVar[tuple[str, ...]]  # `[data]` keys that have an effect only in this family
    method_keys: ClassVar[tuple[str, ...]] = ()  # the same for `[[method]]` keys
    extra_settings: ClassVar[tuple[type[Settings], ...]] = ()  # keys that it adds to `[data]`
    # Outcomes measured on both the training and the holdout rows. The first is `error_metric`.
    accuracy_measures: ClassVar[tuple[str, ...]]
    fit_outcomes: ClassVar[tuple[str, ...]] = ()  # outcomes measured on the training rows only
    metrics: ClassVar[Sequence[Metric]]
    default_metrics: ClassVar[tuple[str, ...]]  # the accuracy metrics in a report's default tables
    likelihood: ClassVar[Likelihood]
    has_intercept: ClassVar[bool] = True
    has_offset: ClassVar[bool] = False  # `Response.offset` is in use
    has_event_indicator: ClassVar[bool] = False  # `Response.event` is in use
    has_dispersion: ClassVar[bool] = False  # a scale is estimated, so the response may be rescaled
    is_binary: ClassVar[bool] = False  # the response is 0 or 1, and folds are stratified by it
    has_quadratic_loss: ClassVar[bool] = False  # a fit depends only on means and cross-products
    needs_trial_fits: ClassVar[bool] = True  # each likelihood-ratio test needs a separate fit
    is_collapsible: ClassVar[bool] = False  # omitting an independent variable biases no coefficient
    lightgbm_objective: ClassVar[str]  # LightGBM's name for the loss
    # The scikit-learn method that `predict_with_estimator` calls.
    prediction_method_name: ClassVar[str]

    @property
    def error_metric(self) -> str:
        """The name of the accuracy measure that serves as the prediction error."""
        return self.accuracy_measures[0]

    @property
    def extra_parameter_count(self) -> int:
        """The number of parameters other than slopes that AIC counts: intercept and dispersion."""
        return int(self.has_intercept) + int(self.has_dispersion)

    def allocate_response(self, row_count: int) -> Response:
        """Return zeros for `row_count` rows, in each part of the response that this family has."""
        offset = np.zeros(row_count if self.has_offset else 0)
        event = np.zeros(row_count if self.has_event_indicator else 0)
        return Response(np.zeros(row_count), offset, event)

    # Drawing

    @abstractmethod
    def get_default_effect(self, data: SharedDataSettings) -> Effect:
        """Return the distribution of the true coefficients for a scenario that specifies none."""

    @abstractmethod
    def check_settings(self, data: SharedDataSettings) -> None:
        """Raise `SettingError` if this family cannot draw a response under `data`."""

    @abstractmethod
    def make_draw_parameters(self, data: SharedDataSettings) -> Any:
        """Return the `parameters` record that `calibrate_response` and `draw_response` take."""

    @abstractmethod
    def estimate_data_settings(
        self, y: Floats, outcomes: Mapping[str, float], residual_df: int
    ) -> dict[str, float]:
        """Return values for this family's `[data]` keys that generate responses similar to `y`.

        `outcomes` and `residual_df` describe a model that was fitted to `y`.
        """

    def check_response(self, y: Floats) -> None:  # noqa: B027 (the default accepts any number)
        """Raise `ValueError` if `y` has values that this family cannot fit."""

    # Fitting and testing

    @abstractmethod
    def allocate_fit(self, sample: Sample) -> Fit:
        """Return a fit that reads its rows from `sample`, with all its workspace allocated."""

    def count_workspace_values(self, row_count: int, column_count: int) -> int:
        """Return an upper bound on the values that its fit stores beyond a least-squares fit's."""
        return 0

    @abstractmethod
    def fit_unadjusted(
        self, response: Response, design: Floats, initial_estimates: Floats, has_diverged: bool
    ) -> NaiveFit:
        """Fit `response` on `design` with statsmodels, as if the model had been prespecified.

        `design` is (rows, coefficients), and includes the intercept's column. An iterative fit
        starts from `initial_estimates`. If `has_diverged`, some estimate has no finite value, so
        the results are evaluated at `initial_estimates` with no iteration.
        """

    # Scoring

    def apply_inverse_link(self, predictions: Floats) -> Floats:
        """Return the response's mean at each value of the linear predictor in `predictions`."""
        return np.asarray(compute_mean(self.likelihood, predictions))

    def fit_null_model(self, response: Response) -> float:
        """Return the intercept of the model with no variables."""
        return float(fit_null_intercept(self.likelihood, response, len(response.y)))

    def compute_naive_forecasts(self, response: Response, latest_response: Response) -> list[float]:
        """Return constant values of the linear predictor that serve as baselines for new rows.

        The first is the null model of `response`. The second is that of `latest_response`, which
        holds the rows of the last time point, or all the rows if they are not ordered in time.
        """
        return [self.fit_null_model(response), self.fit_null_model(latest_response)]

    def compute_loss(self, predictions: Floats | float, response: Response) -> float:
        """Return the total loss of `predictions`, the linear predictor without its offset."""
        eta = np.full(len(response.y), predictions, np.float64)
        add_offset(eta, response)
        return float(compute_total_loss(self.likelihood, eta, response))

    def convert_to_deviance(self, loss: float, row_count: int) -> float:
        """Return minus twice the log likelihood of `row_count` rows whose total loss is `loss`."""
        return convert_loss_to_deviance(self.likelihood, loss, row_count)

    def clip_diverged_predictions(self, predictions: Floats, row_count: int) -> Floats:
        """Clip `predictions` from infinite estimates to the range that `row_count` rows support."""
        return predictions

    @abstractmethod
    def convert_loss_to_error(self, mean_loss: float) -> float:
        """Return the value of `error_metric` for rows whose mean loss is `mean_loss`."""

    @abstractmethod
    def compute_r_squared(
        self, deviance_gain: float, baseline_deviance: float, row_count: int
    ) -> float:
        """Return the R² or pseudo-R² of a decrease of `deviance_gain` from `baseline_deviance`."""

    @abstractmethod
    def predict_with_estimator(self, estimator: Any, x: Floats) -> Floats:
        """Return a fitted scikit-learn `estimator`'s linear predictor at `x`, (rows, columns)."""

    @abstractmethod
    def compute_fit_measures(
        self, outcomes: Mapping[str, float], null_model_error: float
    ) -> tuple[float, float]:
        """Return the measure that `labels.fit_measure` names, on the training and holdout rows.

        `null_model_error` is the null model's `error_metric` on the holdout rows.
        """

    @abstractmethod
    def is_perfect_fit(self, outcomes: Mapping[str, float], tolerance: float) -> bool:
        """Return whether the unexplained proportion of the response is below `tolerance`."""


@generic
def calibrate_response(parameters: Any, signal: Floats, signal_variance: float) -> float:
    """Return the constant that all samples of a replicate share: the noise SD, or the intercept.

    `signal` is Xβ on the training rows, and `signal_variance` is its variance under the design.
    """
    raise NotImplementedError


@generic
def draw_response(
    parameters: Any, response: Response, calibration: float, generator: np.random.Generator
) -> None:
    """Replace the signal, which `response.y` holds on entry, by a draw of the response.

    `calibration` is the result of `calibrate_response`.
    """
    raise NotImplementedError


@generic
def measure_fit(fit: Fit, measures: Floats, out: Floats, has_tests: bool) -> float:
    """Fill the start of `out` with the `fit_outcomes`, and return the overall test's statistic.

    `measures` starts with the `accuracy_measures` on the training rows. Unless `has_tests`, the
    model has no parameter count: outcomes that need one are NaN, and the statistic is meaningless.
    """
    raise NotImplementedError


@generic
def fit_calibration_slope(fit: Fit, predictions: Floats, response: Response) -> float:
    """Return the slope of the family's regression of `response` on `predictions`.

    `predictions` is the linear predictor. Return NaN if the slope has no finite estimate.
    """
    raise NotImplementedError
