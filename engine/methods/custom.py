"""Procedures that wrap a selector or an estimator supplied through the Python API."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepaway.engine.errors import StepawayError
from stepaway.engine.families import Family
from stepaway.engine.methods.procedure import (
    Coefficients,
    MethodSettings,
    Predictor,
    PythonEstimator,
    PythonSelector,
)
from stepaway.engine.numerics.kernel import Floats

_PROBE_BATCH_SIZE = 200  # the most rows in one call to the estimator for finite differences


class UserSelector(PythonSelector):
    """Selects columns with the user's function or scikit-learn selector."""

    name = "custom"
    is_builtin = False

    def select_columns(
        self, x: Floats, y: Floats, method: MethodSettings, family: Family, user_estimator: Any
    ) -> NDArray[Any]:
        with _wrap_user_errors(method):
            return _call_selector(x, y.copy(), user_estimator)


class UserEstimator(PythonEstimator):
    """Fits a copy of the user's scikit-learn estimator."""

    name = "estimator"
    is_builtin = False

    def estimate_model(
        self, x: Floats, y: Floats, method: MethodSettings, family: Family, user_estimator: Any
    ) -> Coefficients | Predictor:
        with _wrap_user_errors(method):
            fitted_estimator = copy.deepcopy(user_estimator).fit(x.copy(), y.copy())
            predict = partial(family.predict_with_estimator, fitted_estimator)
            return _extract_coefficients(fitted_estimator, predict, x, family) or predict


@contextmanager
def _wrap_user_errors(method: MethodSettings) -> Iterator[None]:
    """Re-raise any exception as a `StepawayError` that names `method`."""
    try:
        yield
    except Exception as error:
        raise StepawayError(f'The method "{method.label}" failed: {error}') from error


def _extract_coefficients(
    fitted_estimator: Any, predict: Predictor, x: Floats, family: Family
) -> Coefficients | None:
    """Return coefficients that reproduce `predict` on `x`, or None if it is not linear.

    The estimator's `coef_` is tried first. A pipeline or a grid search has none in the units of
    the columns of `x`, so its slopes are found by finite differences.
    """
    column_means = x.mean(axis=0)
    expected = family.apply_inverse_link(predict(x.copy()))
    eta_at_means = predict(column_means[None].copy())[0]

    def get_reported_slopes() -> Floats:
        return np.ravel(getattr(fitted_estimator, "coef_", ())).astype(float)

    def compute_finite_differences() -> Floats:
        step_sizes = np.where(np.ptp(x, axis=0), x.std(axis=0), 1.0)
        eta_changes = []
        batch_count = len(column_means) // _PROBE_BATCH_SIZE + 1
        for column_indices in np.array_split(np.arange(len(column_means)), batch_count):
            probe_rows = np.tile(column_means, (len(column_indices), 1))
            probe_rows[np.arange(len(column_indices)), column_indices] += step_sizes[column_indices]
            eta_changes += list(predict(probe_rows) - eta_at_means)
        rounding_error = 1e-12 * (abs(eta_at_means) + np.abs(eta_changes).max())
        return np.asarray(
            np.where(np.abs(eta_changes) > rounding_error, eta_changes, 0.0) / step_sizes
        )

    for find_slopes in (get_reported_slopes, compute_finite_differences):
        if len(slopes := find_slopes()) == len(column_means):
            reproduced = family.apply_inverse_link(eta_at_means + (x - column_means) @ slopes)
            tolerance = 1e-6 * expected.std() + 1e-12 * abs(eta_at_means)
            if np.abs(reproduced - expected).max() <= tolerance:
                return Coefficients(float(eta_at_means - column_means @ slopes), slopes)
    return None


def _call_selector(x: Floats, y: Floats, selector: Any) -> NDArray[np.bool_]:
    """Return a mask of the columns of `x` that `selector` selects.

    `selector` is a scikit-learn selector, or a function of `x` and `y` that returns a mask or
    column indices. Raise `ValueError` for any other result.
    """
    if hasattr(selector, "get_support"):
        # The copy prevents state from carrying over between replicates.
        result = copy.deepcopy(selector).fit(x, y).get_support()
    else:
        result = selector(x, y)
    selected = np.asarray(list(result))
    column_count = x.shape[1]
    if selected.dtype == bool and selected.shape == (column_count,):
        return selected
    is_index_array = selected.ndim == 1 and (selected.size == 0 or selected.dtype.kind in "iu")
    if not is_index_array or ((selected < 0) | (selected >= column_count)).any():
        raise ValueError(
            f"it must return {column_count} booleans, or column numbers from 0 to "
            f"{column_count - 1}, got {np.array2string(selected, threshold=8, separator=', ')}"
        )
    return np.isin(np.arange(column_count), selected)


COMPONENTS = [UserSelector(), UserEstimator()]
