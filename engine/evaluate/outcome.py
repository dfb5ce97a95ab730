"""The layout of an outcome row: the results of one method on one replicate, NaN where undefined.

A row starts with `OUTCOME_FIELDS`, and the upper-case constants here are indices into it. From
`FIRST_ERROR_INDEX` on, it holds the estimation errors of the leading variable groups, for plots.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from stepaway.engine.families import FAMILIES
from stepaway.engine.generate.data_settings import DataSettings

_LEADING_FIELDS = (
    *("stop_reason", "failed", "steps", "screened", "selected", "true_selected"),
    *("significant", "covered", "excess", "overall_significant"),
)
(
    STOP_REASON,
    FAILED,
    STEPS,
    SCREENED,
    SELECTED,
    TRUE_SELECTED,
    SIGNIFICANT,
    COVERED,
    EXCESS,
    OVERALL_SIGNIFICANT,
) = range(len(_LEADING_FIELDS))
FAMILY_FIELDS = (
    *(name for family in FAMILIES.values() for name in family.fit_outcomes),
    *(f"{name}_in" for family in FAMILIES.values() for name in family.accuracy_measures),
    *(f"{name}_out" for family in FAMILIES.values() for name in family.accuracy_measures),
)
_TRAILING_FIELDS = (
    *("true_variables", "coefficients", "true_coefficients", "covered_true", "covered_submodel"),
    *("signed_error", "model_error", "relative_risk", "calibration_slope"),
    *("probable", "probable_nuisance", "infinite"),
)
OUTCOME_FIELDS = (*_LEADING_FIELDS, *dict.fromkeys(FAMILY_FIELDS), *_TRAILING_FIELDS)
(
    TRUE_VARIABLES,
    COEFFICIENTS,
    TRUE_COEFFICIENTS,
    COVERED_TRUE,
    COVERED_SUBMODEL,
    SIGNED_ERROR,
    MODEL_ERROR,
    RELATIVE_RISK,
    CALIBRATION_SLOPE,
    PROBABLE,
    PROBABLE_NUISANCE,
    INFINITE,
) = map(OUTCOME_FIELDS.index, _TRAILING_FIELDS)
FIRST_ERROR_INDEX = len(OUTCOME_FIELDS)


def list_outcome_fields(family_names: set[str]) -> list[str]:
    """Return the `OUTCOME_FIELDS` that at least one of the families in `family_names` defines."""
    families = [FAMILIES[name] for name in family_names]
    defined_fields = {name for family in families for name in family.fit_outcomes}
    defined_fields |= {
        f"{name}_{suffix}"
        for family in families
        for name in family.accuracy_measures
        for suffix in ("in", "out")
    }
    return [name for name in OUTCOME_FIELDS if name in defined_fields or name not in FAMILY_FIELDS]


def to_named_outcomes(outcome_rows: Any, data: DataSettings) -> SimpleNamespace:
    """Return the object that metric formulas take, with one array attribute for each outcome.

    `outcome_rows` is (replicates, …, row length). Axes are reversed, so the replicates come last.
    `error_in` and `error_out` are added as aliases for the family's error metric.
    """
    values = np.ascontiguousarray(outcome_rows.T, np.float64)
    outcomes = SimpleNamespace(**dict(zip(OUTCOME_FIELDS, values, strict=False)))
    is_missing = np.isnan(outcomes.true_variables)  # older run files do not store it
    outcomes.true_variables = np.where(is_missing, data.true_variables, outcomes.true_variables)
    outcomes.error_in = getattr(outcomes, f"{data.family.error_metric}_in")
    outcomes.error_out = getattr(outcomes, f"{data.family.error_metric}_out")
    return outcomes
