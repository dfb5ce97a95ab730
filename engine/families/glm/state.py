"""The records that hold a GLM fit and its workspace.

Columns are centred on their weighted means. That removes the intercept from the information
matrix, so the model's factor has the same meaning as in a linear fit.
"""

from typing import NamedTuple

import numpy as np

from stepaway.engine.fitting.likelihood import Likelihood
from stepaway.engine.fitting.model import Model, allocate_model
from stepaway.engine.fitting.residualized import ResidualizedCandidates, allocate_residualized
from stepaway.engine.fitting.sample import Sample
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.numerics.linalg import allocate_aligned_zeros

# The elements in a block of columns: enough to amortise a call to NumPy, and few enough to stay in
# the CPU cache.
_BLOCK_ELEMENT_COUNT = 16_384


class IrlsState(NamedTuple):
    """The quantities that IRLS derives from the current estimates."""

    eta: Floats  # (rows,) the linear predictor, including any offset
    residual: Floats  # (rows,) y − μ
    weight: Floats  # (rows,) V(μ)
    factored_weight: Floats  # (rows,) the weights used for the factor and `weighted_means`
    weighted_means: Floats  # (slots,) of the model's columns
    newton_decrement_squared: Floats  # (1,) the deviance that further iterations would remove
    is_quasi_separated: Ints  # (1,) whether some rows, but not all, are separated


class BlockWorkspace(NamedTuple):
    """The workspace for bounding the likelihood-ratio statistics of a block of columns at once."""

    column_indices: Ints  # (block,)
    pending_indices: Ints  # (block,) indices into the block of the columns with no bound yet
    column_scratch: Floats  # (block,) one temporary value for each column
    eta_change: Floats  # (block, rows) the change in η of the step that adds or removes a column
    direction: Floats  # (block, rows) `eta_change` before any correction
    correction: Floats  # (block, rows) the amount to subtract from `eta_change`
    eta_change_limits: Floats  # (2, rows) the lower and the upper limit on each row's change
    workspace: Floats  # (2, rows)


class LikelihoodRatioBounds(NamedTuple):
    """Bounds on each term's likelihood-ratio statistic G, valid until the model changes.

    Each array is (columns,). The two bounds are equal once a trial fit has computed G.
    """

    lower_bound: Floats
    upper_bound: Floats
    workspace: Floats


class ContrastCache(NamedTuple):
    """The contrasts that `wald_bounds.py` reuses from one removal to the next."""

    is_valid: Ints  # (1,) whether `vectors` are contrasts for the current model
    vectors: Floats  # (slots, rows) each orthogonal to the intercept and to every other column
    variance_bounds: Floats  # (slots,) the resulting upper bounds on the coefficients' variances
    negated_z_bounds: Floats  # (slots,) minus the resulting lower bounds on |z|


class GlmFit(NamedTuple):
    """A `Fit` by maximum likelihood, with all the workspace that its operations need."""

    likelihood: Likelihood
    sample: Sample
    model: Model
    residualized_candidates: ResidualizedCandidates
    irls_state: IrlsState
    centred_design: Floats  # (slots, rows) the model's columns minus their weighted means
    basis: Floats  # (slots + 1, rows) orthonormal under the weights, after `fill_basis`
    weighted_design: Floats  # (slots + 1, rows) `centred_design` or `basis`, times the weights
    gram: Floats  # (slots, slots) the information matrix XᵀWX of `centred_design`
    candidate_projections: Floats  # (slots + 1, columns) weighted products of `basis` and columns
    coefficient_step: Floats  # (slots,) the latest Newton step
    eta_change: Floats  # (rows,) that step's change in η
    row_scratch: Floats  # (rows,) one temporary value for each row
    slot_indices: Ints  # (slots,) 0, 1, 2, …
    saved_model: Model  # with `saved_irls_state`, the copy from which a trial fit is undone
    saved_irls_state: IrlsState
    lr_bounds: LikelihoodRatioBounds
    block: BlockWorkspace
    contrasts: ContrastCache


def allocate_glm_fit(sample: Sample, likelihood: Likelihood) -> GlmFit:
    """Return a fit of `likelihood` with capacity for all the rows and columns of `sample`."""
    model = allocate_model(sample)
    slot_count = len(model.inverse_factor)
    column_count = len(sample.x)
    row_count = len(sample.response.y)
    block_size = min(max(_BLOCK_ELEMENT_COUNT // row_count, 4), column_count)
    return GlmFit(
        likelihood=likelihood,
        sample=sample,
        model=model,
        residualized_candidates=allocate_residualized(sample),
        irls_state=_allocate_irls_state(slot_count, row_count),
        centred_design=allocate_aligned_zeros(slot_count, row_count),
        basis=allocate_aligned_zeros(slot_count + 1, row_count),
        weighted_design=allocate_aligned_zeros(slot_count + 1, row_count),
        gram=allocate_aligned_zeros(slot_count, slot_count),
        candidate_projections=allocate_aligned_zeros(slot_count + 1, column_count),
        coefficient_step=np.zeros(slot_count),
        eta_change=allocate_aligned_zeros(1, row_count)[0],
        row_scratch=allocate_aligned_zeros(1, row_count)[0],
        slot_indices=np.arange(slot_count, dtype=np.int64),
        saved_model=allocate_model(sample),
        saved_irls_state=_allocate_irls_state(slot_count, row_count),
        lr_bounds=LikelihoodRatioBounds(*np.zeros((3, column_count))),
        block=_allocate_block_workspace(block_size, row_count),
        contrasts=ContrastCache(
            is_valid=np.zeros(1, np.int64),
            vectors=allocate_aligned_zeros(slot_count, row_count),
            variance_bounds=np.zeros(slot_count),
            negated_z_bounds=np.zeros(slot_count),
        ),
    )


def _allocate_irls_state(slot_count: int, row_count: int) -> IrlsState:
    eta, residual, weight, factored_weight = allocate_aligned_zeros(4, row_count)
    return IrlsState(
        eta=eta,
        residual=residual,
        weight=weight,
        factored_weight=factored_weight,
        weighted_means=np.zeros(slot_count),
        newton_decrement_squared=np.zeros(1),
        is_quasi_separated=np.zeros(1, np.int64),
    )


def _allocate_block_workspace(block_size: int, row_count: int) -> BlockWorkspace:
    return BlockWorkspace(
        column_indices=np.zeros(block_size, np.int64),
        pending_indices=np.zeros(block_size, np.int64),
        column_scratch=np.zeros(block_size),
        eta_change=allocate_aligned_zeros(block_size, row_count),
        direction=allocate_aligned_zeros(block_size, row_count),
        correction=allocate_aligned_zeros(block_size, row_count),
        eta_change_limits=allocate_aligned_zeros(2, row_count),
        workspace=allocate_aligned_zeros(2, row_count),
    )
