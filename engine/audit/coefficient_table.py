"""Build the regression table that statsmodels reports for the selected columns."""

from dataclasses import dataclass

import numpy as np

from stepaway.engine.fitting.codes import StopReason
from stepaway.engine.fitting.response import slice_response
from stepaway.engine.trace.frames import Trace


@dataclass(frozen=True)
class CoefficientRow:
    """Holds one coefficient and its naive inference. The field names are JSON keys."""

    name: str
    estimate: float
    standard_error: float
    p_value: float
    low: float  # lower limit of the 95% confidence interval
    high: float  # upper limit


@dataclass(frozen=True)
class CoefficientTable:
    """Holds a regression table that is not adjusted for the selection."""

    rows: list[CoefficientRow]  # the intercept first, if the family has one
    r_squared: float  # or the family's counterpart, such as McFadden's R²
    overall_p_value: float  # of the test that all slopes are 0


def build_coefficient_table(trace: Trace) -> CoefficientTable:
    """Refit the final model of `trace` with statsmodels, and return its table.

    A coefficient that diverges gets an infinite estimate and NaN for its other values.
    """
    dataset = trace.dataset
    state = trace.final_state
    # After sample splitting, these are the second half of the rows.
    row_indices = dataset.get_row_order(trace.method)[-state.row_count :]
    x = dataset.x[np.ix_(state.column_indices, row_indices)]
    response = slice_response(dataset.response, row_indices)
    # The parameters that the family estimates, among the intercept and the slopes.
    estimated = slice(0 if dataset.family.has_intercept else 1, None)
    # Fit on standardised columns, so that no unit or offset costs precision, then transform back.
    means = x.mean(axis=1)
    standard_deviations = x.std(axis=1)
    design = np.column_stack([np.ones(len(row_indices)), (x.T - means) / standard_deviations])
    back_transform = np.diag([1.0, *(1 / standard_deviations)])
    back_transform[0, 1:] = -means / standard_deviations
    with np.errstate(all="ignore"):  # a perfect fit divides by a residual variance of 0
        start = np.append(
            state.intercept + means @ state.estimates, state.estimates * standard_deviations
        )
        fit, r_squared, overall_p_value = dataset.family.fit_unadjusted(
            response, design[:, estimated], start[estimated], bool(state.diverged_mask.any())
        )
        tests = fit.t_test(back_transform[estimated, estimated])
        values = np.column_stack(
            [np.ravel(tests.effect), np.ravel(tests.sd), np.ravel(tests.pvalue), tests.conf_int()]
        )
    if trace.stop_reason == StopReason.PERFECT_FIT:  # the residuals are only rounding error
        values[:, 1:] = np.nan
        overall_p_value = np.nan
    diverged_mask = state.diverged_mask[estimated]
    values[diverged_mask] = np.nan
    values[diverged_mask, 0] = state.limiting_coefficients[estimated][diverged_mask]
    names = ["intercept", *trace.coefficients][estimated]
    rows = [CoefficientRow(name, *row) for name, row in zip(names, values.tolist(), strict=True)]
    if not len(x):
        return CoefficientTable(rows, 0.0, np.nan)
    return CoefficientTable(rows, float(r_squared), float(overall_p_value))
