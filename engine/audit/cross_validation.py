"""Estimate prediction error by cross-validation, with the whole selection inside each fold."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from stepaway.engine.audit.resampler import (
    FOLD_STREAM,
    CheckNotApplicableError,
    Resampler,
    ResamplingWorkspace,
)
from stepaway.engine.fitting.response import slice_response
from stepaway.engine.methods import Method
from stepaway.engine.sampling.row_structure import TimeOrderedRows
from stepaway.engine.settings import SettingError
from stepaway.engine.trace.dataset import Dataset


@dataclass(frozen=True)
class CrossValidationResult:
    """Holds errors on the same folds, in the family's measure. The field names are JSON keys."""

    cross_validated: float  # of the audited method
    no_model: float  # of the null model; or, in time order, of the last value if that is better
    folds: int
    repeats: int
    fits: int  # how many of the folds × repeats selections gave a model
    lasso: float | None = None  # None if it had no model in some fold
    full: float | None = None  # None if it had no model in some fold


def run_cross_validation(dataset: Dataset, resampler: Resampler) -> CrossValidationResult:
    """Return the cross-validated errors of the method, the null model and the comparison methods.

    Raise `CheckNotApplicableError` if the method has no model in any fold.
    """
    structure = resampler.structure
    family = dataset.family
    fold_count = structure.fold_count
    repeat_count = structure.count_cv_repeats(resampler.resample_count)
    comparison_methods = list_comparison_methods(dataset)

    def evaluate_fold(workspace: ResamplingWorkspace, index: int) -> list[float]:
        """Return whether the method had a model, the test row count, and each total loss.

        The losses are of the method, of the naive forecasts and of the comparison methods.
        """
        repeat_index, fold_index = divmod(index, fold_count)
        training_rows, test_rows = structure.draw_fold(
            resampler.make_random_generator(FOLD_STREAM, repeat_index), fold_index
        )
        test_response = slice_response(dataset.response, test_rows)
        training_response = slice_response(dataset.response, training_rows)
        latest_response = training_response
        if isinstance(structure, TimeOrderedRows):
            times = structure.unit_indices[training_rows]
            latest_rows = np.flatnonzero(times == times.max())
            latest_response = slice_response(training_response, latest_rows)
        naive_forecasts = family.compute_naive_forecasts(training_response, latest_response)
        # A fold with no model uses the null model: omitting it would omit the hardest rows.
        has_model = workspace.run_selection(training_rows)
        forecasts = [
            workspace.predict_rows(test_rows) if has_model else naive_forecasts[0],
            *naive_forecasts,
        ]
        for method_index in range(1, 1 + len(comparison_methods)):
            if workspace.run_selection(training_rows, method_index=method_index):
                forecasts.append(workspace.predict_rows(test_rows))
            else:
                forecasts.append(np.nan)
        losses = [family.compute_loss(forecast, test_response) for forecast in forecasts]
        return [has_model, len(test_rows), *losses]

    fold_results = resampler.run_resamples(
        dataset, evaluate_fold, fold_count * repeat_count, comparison_methods
    )
    fit_count, test_row_count, *total_losses = np.sum(fold_results, axis=0)
    if not fit_count:
        raise CheckNotApplicableError("the method could not fit a model in any fold")
    method_error, *other_errors = (
        float(family.convert_loss_to_error(loss / test_row_count)) for loss in total_losses
    )
    naive_count = len(other_errors) - len(comparison_methods)
    comparison_errors = {
        method.procedure: error
        for method, error in zip(comparison_methods, other_errors[naive_count:], strict=True)
        if not math.isnan(error)
    }
    return CrossValidationResult(
        method_error,
        min(other_errors[:naive_count]),
        fold_count,
        repeat_count,
        int(fit_count),
        **comparison_errors,
    )


def list_comparison_methods(dataset: Dataset) -> list[Method]:
    """Return the lasso and the full model, omitting one that 90% of the rows cannot fit."""
    methods = []
    for method in (Method(procedure="lasso"), Method(procedure="full")):
        with suppress(SettingError):
            method.check_data_shape(len(dataset.y) * 9 // 10, len(dataset.x), 0, dataset.family)
            methods.append(method)
    return methods
