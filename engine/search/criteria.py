"""The selection criteria. An information criterion minimises the deviance plus a penalty."""

import math
from typing import NamedTuple

from stepaway.engine.numerics.kernel import kernel

P_VALUE, AIC, BIC, EBIC, ADJUSTED_R2, SIZE, CV, VALIDATION = range(8)
CRITERIA = {
    "p-value": P_VALUE,
    "aic": AIC,
    "bic": BIC,
    "ebic": EBIC,
    "adjusted-r2": ADJUSTED_R2,
    "size": SIZE,
    "cv": CV,
    "validation": VALIDATION,
}
TUNING_CRITERIA = ("cv", "validation")
CRITERION_NAMES = {"aic": "AIC", "bic": "BIC", "ebic": "EBIC", "adjusted-r2": "adjusted R²"}


class ModelDimensions(NamedTuple):
    """The counts, of a model and of its search, on which a criterion's penalty depends."""

    row_count: int
    column_count: int  # without the intercept
    term_count: int
    forced_term_count: int  # terms that every model has
    allowed_term_count: int  # terms that a model may have, including the forced ones


@kernel
def is_information_criterion(criterion: int) -> bool:
    """Return whether `criterion` compares models by their deviance plus a penalty."""
    return criterion in (AIC, BIC, EBIC, ADJUSTED_R2)


@kernel
def is_size_criterion(criterion: int) -> bool:
    """Return whether `criterion` sets the model's size, either directly or by tuning.

    A search under such a criterion takes its best step without testing it against a threshold.
    """
    return criterion in (SIZE, CV, VALIDATION)


@kernel
def compute_model_penalty(criterion: int, dimensions: ModelDimensions) -> float:
    """Return the penalty that the information criterion `criterion` adds to a model's deviance.

    With n rows and k columns it is 2k for AIC, k log n for BIC, and −n log((n − 1 − k) / (n − 1))
    for adjusted R². EBIC adds to BIC twice the log of the number of models with as many terms.
    """
    row_count = dimensions.row_count
    column_count = dimensions.column_count
    if criterion == AIC:
        return 2.0 * column_count
    if criterion == ADJUSTED_R2:  # maximising it minimises n log(RSS / residual df)
        return -row_count * math.log(max(row_count - 1 - column_count, 1) / (row_count - 1))
    penalty = column_count * math.log(row_count)
    if criterion == EBIC:
        candidate_count = dimensions.allowed_term_count - dimensions.forced_term_count
        selected_count = dimensions.term_count - dimensions.forced_term_count
        log_model_count = (
            math.lgamma(candidate_count + 1)
            - math.lgamma(selected_count + 1)
            - math.lgamma(candidate_count - selected_count + 1)
        )
        penalty += 2 * log_model_count
    return penalty


@kernel
def resize_dimensions(
    dimensions: ModelDimensions, column_count: int, term_count: int
) -> ModelDimensions:
    """Return a copy of `dimensions` with `column_count` and `term_count` replaced."""
    return ModelDimensions(
        dimensions.row_count,
        column_count,
        term_count,
        dimensions.forced_term_count,
        dimensions.allowed_term_count,
    )


@kernel
def compute_criterion_penalty(
    criterion: int, dimensions: ModelDimensions, df: int, is_included: bool
) -> float:
    """Return the penalty of the model with a term of `df` columns, minus that of the one without.

    `dimensions` describes the current model, which has the term if `is_included`.
    """
    sign = -1 if is_included else 1
    term_count = max(dimensions.term_count + sign, dimensions.forced_term_count)
    term_count = min(term_count, dimensions.allowed_term_count)
    new_dimensions = resize_dimensions(dimensions, dimensions.column_count + sign * df, term_count)
    new_penalty = compute_model_penalty(criterion, new_dimensions)
    return sign * (new_penalty - compute_model_penalty(criterion, dimensions))
