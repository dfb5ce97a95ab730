"""Tests for removing a term: partial F tests, or Wald tests where the dispersion is known."""

from stepaway.engine.fitting.codes import UNTESTABLE
from stepaway.engine.fitting.factor import compute_quadratic_form
from stepaway.engine.fitting.model import (
    NO_SLOT,
    Fit,
    Model,
    add_term,
    compute_joint_statistic,
    drop_term,
    refit_model,
    restore_fit,
    save_fit,
    update_estimates,
)
from stepaway.engine.fitting.term_tests import TermTests
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import add_weighted_rows, assign_values, copy_strided


@kernel
def compute_removal_tests(fit: Fit, tests: TermTests) -> None:
    """Fill `tests` with the removal test of each included term, and update the model's estimates.

    Other terms get the statistic UNTESTABLE.
    """
    model = fit.model
    terms = fit.sample.terms
    assign_values(tests.statistic, UNTESTABLE)
    if model.aliased_count[0]:
        _compute_aliased_tests(fit, tests)
        return
    dispersion = update_estimates(fit)
    for slot in range(model.column_count[0]):
        term = model.column_indices[slot]
        if terms.single_column_mask[term]:
            variance = model.variances[slot] * dispersion
            tests.statistic[term] = model.coefficients[slot] ** 2 / variance
            tests.df[term] = 1
    for term in terms.multicolumn_terms:
        if model.included_mask[term]:
            _compute_joint_test(fit, term, dispersion, tests)


@kernel
def _compute_aliased_tests(fit: Fit, tests: TermTests) -> None:
    """Test each term for the rank that it adds to the others, by adding it last.

    That moves a shared column's slot to another term, so the slots are restored afterwards: of two
    aliased columns, the one that was forced or entered first has the estimate.
    """
    model = fit.model
    save_fit(fit)
    for term in range(len(model.included_mask)):
        if model.included_mask[term]:
            drop_term(fit, term)
            add_term(fit, term)
            refit_model(fit)
            _compute_joint_test(fit, term, update_estimates(fit), tests)
    restore_fit(fit)
    update_estimates(fit)


@kernel
def _compute_joint_test(fit: Fit, term: int, dispersion: float, tests: TermTests) -> None:
    """Store in `tests` the test that all coefficients of `term` are 0, without aliased columns."""
    model = fit.model
    joint_test = model.joint_test
    slots = model.slot_by_column[term : term + fit.sample.terms.column_counts[term]]
    for i in range(len(slots)):
        assign_values(joint_test.gram[i, : i + 1], 0.0)
        joint_test.vector[i] = 0.0
        joint_test.min_squared_norms[i] = 0.0
        if slots[i] == NO_SLOT:
            continue
        joint_test.vector[i] = model.coefficients[slots[i]]
        covariances = model.scratch[: model.column_count[0]]
        fill_covariances(covariances, model, slots[i])
        for j in range(i + 1):
            if slots[j] != NO_SLOT:
                joint_test.gram[i, j] = covariances[slots[j]]
    quadratic_form, rank = compute_quadratic_form(joint_test, len(slots))
    tests.statistic[term] = compute_joint_statistic(fit, quadratic_form, dispersion, rank)
    tests.df[term] = rank


@kernel
def fill_covariances(out: Floats, model: Model, slot: int) -> None:
    """Fill `out` with the covariance of each coefficient with the one in `slot`.

    `out` has one element for each slot in use. The covariances are not multiplied by the
    dispersion. It overwrites `model.projections`.
    """
    factor_column = model.projections[: len(out)]
    copy_strided(factor_column, model.inverse_factor[: len(out), slot])
    assign_values(out, 0.0)
    add_weighted_rows(out, 1.0, factor_column, model.inverse_factor)
