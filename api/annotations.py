"""Declare the types in the public signatures, apart from those in scenarios/keys.py."""

from collections.abc import Callable, Iterable
from typing import Literal, NotRequired, Protocol, TypedDict

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.numerics.kernel import Floats

type ReportFormat = Literal["table", "json", "csv", "markdown", "latex"]
type TableLike = pd.DataFrame | ArrayLike  # (rows, columns)

# Maps x, (rows, columns), and y, (rows,), to a boolean mask or to column indices.
type SelectorFunction = Callable[[Floats, Floats], Iterable[int | np.integer | np.bool_]]
type Selector = SelectorFunction | FeatureSelector
type Estimator = Regressor | Classifier

# Maps a generator, a row count and the cell's settings to x, y and the leading true coefficients.
type DataGenerator = Callable[
    [np.random.Generator, int, DataSettings], tuple[TableLike, ArrayLike, ArrayLike]
]


class FeatureSelector(Protocol):
    """Describes a feature selector in the style of scikit-learn."""

    def fit(self, x: Floats, y: Floats, /) -> FeatureSelector:
        """Fit to `x`, (rows, columns), and `y`, (rows,), and return the fitted selector."""

    def get_support(self) -> Iterable[int | np.integer | np.bool_]:
        """Return the selected columns, as a boolean mask or as indices."""


class Regressor(Protocol):
    """Describes an estimator for a linear response, in the style of scikit-learn."""

    def fit(self, x: Floats, y: Floats, /) -> Regressor:
        """Fit to `x`, (rows, columns), and `y`, (rows,), and return the fitted estimator."""

    def predict(self, x: Floats, /) -> ArrayLike:
        """Return the predicted response, (rows,)."""


class Classifier(Protocol):
    """Describes an estimator for a logistic response, in the style of scikit-learn."""

    def fit(self, x: Floats, y: Floats, /) -> Classifier:
        """Fit to `x`, (rows, columns), and `y`, (rows,), and return the fitted estimator."""

    def predict_proba(self, x: Floats, /) -> ArrayLike:
        """Return the probabilities of the classes 0 and 1, (rows, 2)."""


class Step(TypedDict):
    """Describes one entry or removal, with the keys of the JSON output."""

    action: Literal["enter", "remove"]
    variable: str
    statistic: float | None  # None, like `df` and `p_value`, for a method without tests
    df: int | None
    p_value: float | None
    truth: Literal["true", "nuisance"] | None  # None if the true model is unknown
    proxy_for: str | None
    aic: float
    bic: float
    rmse_in: NotRequired[float]  # training and holdout errors, for a linear response
    rmse_out: NotRequired[float]
    log_loss_in: NotRequired[float]  # the same for a logistic response
    log_loss_out: NotRequired[float]
    penalty: NotRequired[float | None]  # only on a tuned path
    tuning_error: NotRequired[float]  # only on a tuned path
