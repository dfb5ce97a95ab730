"""Repeat the selection on subsamples, and measure how often each term is selected.

Subsamples are drawn without replacement, because repeated rows would let far more noise terms
enter than the original table does.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepaway.engine.aggregation.sums import Estimate, estimate_mean
from stepaway.engine.audit.resampler import (
    SUBSAMPLE_STREAM,
    CheckNotApplicableError,
    Resampler,
    ResamplingWorkspace,
)
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.trace.dataset import Dataset


@dataclass(frozen=True)
class StabilityResult:
    """Summarises the selections on subsamples. The field names are JSON keys."""

    share: float  # proportion of the rows, or of the groups, in each subsample
    chosen: list[float]  # for each term, the proportion of subsamples that select it
    # For each term, the proportion of its selections with a positive coefficient. None if it was
    # never selected or has several columns.
    positive: list[float | None]
    size: Estimate  # mean number of terms selected
    models: int  # number of distinct models
    same_model: Estimate  # proportion of subsamples that select exactly the original model


def run_stability_check(
    dataset: Dataset, resampler: Resampler, selected_terms: Sequence[int]
) -> StabilityResult:
    """Select on subsamples, and compare the models with `selected_terms`, from all the rows.

    Raise `CheckNotApplicableError` if the method does not select.
    """
    if not resampler.method.kind.selects_terms:
        raise CheckNotApplicableError("the method keeps every column")
    # A wide table gets larger subsamples: with fewer rows, its search would select far more terms
    # or run out of degrees of freedom sooner.
    proportion = 0.7 if 2 * len(dataset.x) <= len(dataset.y) else 0.9

    def compute_term_signs(workspace: ResamplingWorkspace, index: int) -> Floats | None:
        """Return the sign of each term's first coefficient, or 0 if the term is not selected."""
        random = resampler.make_random_generator(SUBSAMPLE_STREAM, index)
        if not workspace.run_selection(resampler.structure.draw_subsample(random, proportion)):
            return None
        model = workspace.selector.fit.model
        return np.copysign(
            workspace.selected_mask,
            model.coefficients[model.slot_by_column[dataset.first_column_indices]],
        )

    signs = np.array(resampler.run_resamples(dataset, compute_term_signs))  # (subsamples, terms)
    selected_masks = signs != 0
    original_mask = np.isin(np.arange(len(dataset.terms)), selected_terms)
    counts = zip(
        (signs > 0).sum(axis=0), selected_masks.sum(axis=0), dataset.term_widths, strict=True
    )
    return StabilityResult(
        share=proportion,
        chosen=selected_masks.mean(axis=0).tolist(),
        positive=[
            float(positive_count / selected_count) if selected_count and width == 1 else None
            for positive_count, selected_count, width in counts
        ],
        size=estimate_mean(selected_masks.sum(axis=1)),
        models=len({mask.tobytes() for mask in selected_masks}),
        same_model=estimate_mean((selected_masks == original_mask).all(axis=1)),
    )
