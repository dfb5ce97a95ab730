"""The current model, and the operations that a search requires of any family's fit.

A family registers its implementation of each `generic` operation for the class of its fit.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from stepaway.engine.fitting.codes import NO_TERM
from stepaway.engine.fitting.factor import JointTestWorkspace, allocate_joint_test
from stepaway.engine.fitting.likelihood import Likelihood, compute_deviance_gain
from stepaway.engine.fitting.residualized import ResidualizedCandidates
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import Floats, Ints, generic, kernel, poll_cancellation
from stepaway.engine.numerics.linalg import allocate_aligned_zeros, assign_values

# A fit's purpose: what it must support once its first model is built. That is dropping terms,
# adding dropped terms back, or testing candidates for entry. Each includes those before it.
FOR_REMOVAL, FOR_REENTRY, FOR_ENTRY_TESTS = range(3)

NO_SLOT = -1  # in `Model.slot_by_column`, for a column that is not in the model
TEST_ALL_TERMS = -1.0  # as the `retention_threshold` of `compute_removal_lr_tests`


class Model(NamedTuple):
    """The columns of the current model, in slots 0 to column_count − 1, in no particular order.

    A fit uses no more slots than there are rows. `set_model` may use one for every column.
    """

    column_count: Ints  # (1,) slots in use
    aliased_count: Ints  # (1,) columns of included terms that are collinear, and so have no slot
    column_indices: Ints  # (slots,)
    slot_by_column: Ints  # (columns,) or NO_SLOT
    included_mask: Floats  # (columns,) 1 at each term in the model
    inverse_factor: Floats  # (slots, slots) inverse factor of the centred columns' information
    coefficients: Floats  # (slots,) of the scaled columns
    variances: Floats  # (slots,) of the coefficients, before multiplying by the dispersion
    intercept: Floats  # (1,) the linear predictor at the columns' means
    projections: Floats  # (slots,) workspace for a vector's coordinates in the model's basis
    scratch: Floats  # (slots,)
    joint_test: JointTestWorkspace


class Fit(Protocol):
    """The fields that every family's fit record has."""

    @property
    def likelihood(self) -> Likelihood: ...
    @property
    def sample(self) -> Sample: ...
    @property
    def model(self) -> Model: ...
    @property
    def residualized_candidates(self) -> ResidualizedCandidates: ...


def allocate_model(sample: Sample) -> Model:
    """Return an empty model with capacity for any fit to `sample`."""
    column_count = len(sample.x)
    slot_count = min(column_count, len(sample.response.y))
    return Model(
        column_count=np.zeros(1, np.int64),
        aliased_count=np.zeros(1, np.int64),
        column_indices=np.zeros(column_count, np.int64),
        slot_by_column=np.full(column_count, NO_SLOT, np.int64),
        included_mask=np.zeros(column_count),
        inverse_factor=allocate_aligned_zeros(slot_count, slot_count),
        coefficients=np.zeros(column_count),
        variances=np.zeros(column_count),
        intercept=np.zeros(1),
        projections=np.zeros(slot_count),
        scratch=np.zeros(slot_count),
        joint_test=allocate_joint_test(int(sample.terms.column_counts.max())),
    )


@generic
def initialize_fit(fit: Fit, purpose: int) -> None:
    """Start `fit` at the intercept-only model, skipping work that `purpose` does not need."""


@generic
def is_compressible(fit: Fit) -> bool:
    """Return whether `compress_fit` may be called on `fit`."""
    return False


@generic
def compress_fit(fit: Fit) -> None:
    """Prepare `fit` for entry tests whose cost does not depend on the number of rows.

    The model must have been built FOR_REMOVAL, and must include every term that will be tested.
    """


@generic
def prepare_column_slot(fit: Fit, column: int) -> bool:
    """Prepare the next free slot for `column`, and return True; or False if it is collinear."""
    raise NotImplementedError


@generic
def drop_slot(fit: Fit, slot: int) -> None:
    """Remove the column in `slot` from the family's state, and move the last slot's there."""


@generic
def refit_model(fit: Fit) -> int:
    """Update `fit` after columns were added or removed.

    Return RUNNING, or a stop code that makes further tests invalid: PERFECT_FIT, SEPARATION or
    NO_CONVERGENCE.
    """
    raise NotImplementedError


@generic
def save_fit(fit: Fit) -> None:
    """Save a refitted model, including which of its columns have slots, for `restore_fit`."""
    raise NotImplementedError


@generic
def restore_fit(fit: Fit) -> None:
    """Restore the model that `save_fit` saved. The same terms must be included as then."""
    raise NotImplementedError


@generic
def update_estimates(fit: Fit) -> float:
    """Update the model's coefficients and variances, and return the dispersion."""
    raise NotImplementedError


@generic
def compute_entry_tests(fit: Fit, candidate_mask: Floats, tests: TermTests) -> None:
    """Fill `tests` with the F or score test for adding each term in `candidate_mask`.

    No model is refitted. Other terms get the statistic UNTESTABLE.
    """


@generic
def compute_entry_lr_tests(fit: Fit, tests: TermTests, is_exhaustive: bool) -> None:
    """Replace the entry tests in `tests` by likelihood-ratio tests, unless they are equivalent.

    Unless `is_exhaustive`, a term that provably is not the strongest may get the statistic 0.
    """


@generic
def compute_removal_lr_tests(fit: Fit, tests: TermTests, retention_threshold: float) -> None:
    """Replace the removal tests in `tests` by likelihood-ratio tests, unless they are equivalent.

    A term that provably is not the weakest, or whose statistic exceeds `retention_threshold`, may
    get infinity. A negative threshold, such as TEST_ALL_TERMS, requires every exact statistic.
    """


@generic
def compute_diverged_lr_tests(fit: Fit, tests: TermTests) -> None:
    """Replace the removal tests of terms with diverged estimates by likelihood-ratio tests.

    The Wald statistic of a diverged estimate is always near 0.
    """


@generic
def find_removal_by_bounds(fit: Fit, forced_mask: Floats) -> tuple[int, float]:
    """Return the provably weakest unforced term, and an upper bound on its removal statistic.

    The term is NO_TERM if the bounds are inconclusive. Call this before `refit_model`, which a
    conclusive result can make unnecessary.
    """
    return NO_TERM, 0.0


@generic
def get_divergence_variance(fit: Fit) -> float:
    """Return the variance above which a coefficient has no finite maximum likelihood estimate."""
    return math.inf


@generic
def get_residual_df(fit: Fit, added_column_count: int) -> int:
    """Return the residual degrees of freedom with `added_column_count` more columns.

    A family with a known dispersion returns KNOWN_SCALE.
    """
    raise NotImplementedError


@generic
def compute_joint_statistic(fit: Fit, quadratic_form: float, dispersion: float, df: int) -> float:
    """Return the F or χ² statistic of `df` coefficients b, from their `quadratic_form` bᵀV⁻¹b.

    V is their covariance matrix before multiplying by `dispersion`.
    """
    raise NotImplementedError


@kernel
def convert_to_deviance_gain(fit: Fit, statistic: float, df: int, residual_df: int) -> float:
    """Return the decrease in deviance that an F or likelihood-ratio `statistic` corresponds to."""
    return compute_deviance_gain(
        fit.likelihood, statistic, df, residual_df, fit.sample.row_count[0]
    )


@generic
def compute_deviance(fit: Fit) -> float:
    """Return minus twice the maximised log likelihood."""
    raise NotImplementedError


@kernel
def clear_model(fit: Fit, purpose: int) -> None:
    """Reset `fit` to the intercept-only model on the loaded rows, prepared for `purpose`."""
    _reset_model(fit.model)
    initialize_fit(fit, purpose)


@kernel
def set_model(fit: Fit, intercept: float, coefficients: Floats, support: Floats) -> None:
    """Set the model to estimates that were computed elsewhere. It then supports no tests.

    `coefficients` is (columns,), for the scaled columns. The model has the columns where `support`
    is not 0, even if a coefficient is exactly 0. Their variances are NaN.
    """
    model = fit.model
    terms = fit.sample.terms
    _reset_model(model)
    model.intercept[0] = intercept
    term = 0
    for column in range(len(coefficients)):
        if terms.column_counts[column]:
            term = column
        if support[column]:
            slot = model.column_count[0]
            model.column_indices[slot] = column
            model.slot_by_column[column] = slot
            model.coefficients[slot] = coefficients[column]
            model.variances[slot] = math.nan
            model.included_mask[term] = 1.0
            model.column_count[0] = slot + 1


@kernel
def _reset_model(model: Model) -> None:
    for slot in range(model.column_count[0]):
        model.slot_by_column[model.column_indices[slot]] = NO_SLOT
    model.column_count[0] = 0
    model.aliased_count[0] = 0
    assign_values(model.included_mask, 0.0)


@kernel
def add_term(fit: Fit, term: int) -> int:
    """Include `term`, and return how many of its columns were added. The rest count as aliased.

    Call `refit_model` before using the model's estimates or tests.
    """
    poll_cancellation()
    model = fit.model
    added_count = _add_term_columns(fit, term)
    model.included_mask[term] = 1.0
    model.aliased_count[0] += fit.sample.terms.column_counts[term] - added_count
    return added_count


@kernel
def drop_term(fit: Fit, term: int) -> None:
    """Remove `term`, and add the aliased columns of other terms that are no longer collinear.

    Call `refit_model` before using the model's estimates or tests.
    """
    model = fit.model
    for column in range(term, term + fit.sample.terms.column_counts[term]):
        if model.slot_by_column[column] == NO_SLOT:
            model.aliased_count[0] -= 1
        else:
            drop_column(fit, column)
    model.included_mask[term] = 0.0
    if model.aliased_count[0]:
        for other_term in range(len(model.included_mask)):
            if model.included_mask[other_term]:
                model.aliased_count[0] -= _add_term_columns(fit, other_term)


@kernel
def _add_term_columns(fit: Fit, term: int) -> int:
    """Try to add each column of `term`, and return how many were added."""
    added_count = 0
    for column in range(term, term + fit.sample.terms.column_counts[term]):
        if try_add_column(fit, column):
            added_count += 1
    return added_count


@kernel
def try_add_column(fit: Fit, column: int) -> bool:
    """Give `column` the next slot and a coefficient of 0, and return True.

    Return False if it already has a slot or is collinear, or if the model is saturated.
    """
    model = fit.model
    slot = model.column_count[0]
    if (
        model.slot_by_column[column] != NO_SLOT
        or slot >= fit.sample.row_count[0] - 1
        or not prepare_column_slot(fit, column)
    ):
        return False
    model.column_indices[slot] = column
    model.slot_by_column[column] = slot
    model.coefficients[slot] = 0.0
    model.column_count[0] = slot + 1
    return True


@kernel
def drop_column(fit: Fit, column: int) -> None:
    """Remove `column`, which must have a slot, and move the last slot's column to that slot."""
    model = fit.model
    slot = model.slot_by_column[column]
    last_slot = model.column_count[0] - 1
    drop_slot(fit, slot)
    model.column_indices[slot] = model.column_indices[last_slot]
    model.coefficients[slot] = model.coefficients[last_slot]
    model.slot_by_column[model.column_indices[slot]] = slot
    model.slot_by_column[column] = NO_SLOT
    model.column_count[0] = last_slot
