"""Evaluate a model against the candidates' population covariance matrix, Σ."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.evaluate import outcome
from stepaway.engine.fitting.codes import COLLINEARITY_TOLERANCE
from stepaway.engine.fitting.factor import extend_factor, solve_with_factor
from stepaway.engine.fitting.model import Fit
from stepaway.engine.generate.replicate import ReplicateData, multiply_by_covariance
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import assign_values, dot, gather_values, matvec


class PopulationWorkspace(NamedTuple):
    """The arrays for computing with Σ, which is only ever applied to vectors."""

    has_covariance: bool  # the design defines Σ
    # The design defines Σ, and a submodel's population coefficients follow from it in this family.
    has_submodel_coefficients: bool
    vector: Floats  # (columns,)
    product: Floats  # (columns,) Σ times `vector`
    inverse_factor: Floats  # (slots, slots) of the block of Σ for the model's columns
    workspace: Floats  # (2, slots)
    omitted_variable_bias: Floats  # (slots,) the submodel's coefficients minus the true ones


def allocate_population(
    column_count: int, slot_count: int, has_covariance: bool, is_collapsible: bool
) -> PopulationWorkspace:
    """Return a workspace for models of up to `slot_count` out of `column_count` columns."""
    vector, product = np.zeros((2, column_count))
    return PopulationWorkspace(
        has_covariance=has_covariance,
        has_submodel_coefficients=has_covariance and is_collapsible,
        vector=vector,
        product=product,
        inverse_factor=np.zeros((slot_count, slot_count)),
        workspace=np.zeros((2, slot_count)),
        omitted_variable_bias=np.zeros(slot_count),
    )


@kernel
def evaluate_model_error(
    population: PopulationWorkspace, replicate_data: ReplicateData, fit: Fit, out: Floats
) -> None:
    """Fill the outcome row `out` with the model error (b − β)ᵀΣ(b − β) and the relative risk.

    The relative risk is the model error divided by βᵀΣβ, or NaN if that is 0.
    """
    model = fit.model
    true_model = replicate_data.true_model
    errors = population.vector
    assign_values(errors, true_model.coefficients)
    for slot in range(model.column_count[0]):
        column = model.column_indices[slot]
        errors[column] -= model.coefficients[slot] * fit.sample.scales[column]
    multiply_by_covariance(replicate_data, errors, population.product)
    model_error = dot(errors, population.product)
    signal_variance = dot(true_model.coefficients, true_model.signal_covariances)
    out[outcome.MODEL_ERROR] = model_error
    out[outcome.RELATIVE_RISK] = model_error / signal_variance if signal_variance > 0 else math.nan


@kernel
def fill_omitted_variable_bias(
    population: PopulationWorkspace, replicate_data: ReplicateData, fit: Fit
) -> None:
    """Fill `population.omitted_variable_bias` with Σ_MM⁻¹ Σ_MO β_O.

    M is the set of the model's columns, and O that of the omitted columns. A column that is
    collinear under Σ with those in earlier slots gets a bias of 0.
    """
    model_size = fit.model.column_count[0]
    column_indices = fit.model.column_indices[:model_size]
    vector = population.vector
    product = population.product
    bias = population.omitted_variable_bias[:model_size]
    workspace = population.workspace[0, :model_size]
    assign_values(vector, replicate_data.true_model.coefficients)
    for column in column_indices:
        vector[column] = 0.0
    multiply_by_covariance(replicate_data, vector, product)
    gather_values(bias, product, column_indices)
    if dot(bias, bias) == 0:
        return
    # Factorise Σ_MM one column at a time. Each column of Σ is its product with a unit vector.
    assign_values(vector, 0.0)
    for slot in range(model_size):
        vector[column_indices[slot]] = 1.0
        multiply_by_covariance(replicate_data, vector, product)
        vector[column_indices[slot]] = 0.0
        variance = product[column_indices[slot]]
        covariances = workspace[:slot]
        projections = population.workspace[1, :slot]
        gather_values(covariances, product, column_indices[:slot])
        matvec(projections, population.inverse_factor, covariances)
        residual_variance = variance - dot(projections, projections)
        extend_factor(
            population.inverse_factor,
            projections,
            residual_variance if residual_variance > COLLINEARITY_TOLERANCE * variance else 0.0,
        )
    solve_with_factor(bias, population.inverse_factor, bias, workspace)
