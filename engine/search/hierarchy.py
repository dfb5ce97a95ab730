"""Enforce the hierarchy: a term, such as an interaction, requires its parents in the model."""

from stepaway.engine.fitting.sample import TermStructure
from stepaway.engine.numerics.kernel import Floats, kernel

_CHILD, _PARENT = range(2)  # the columns of `TermStructure.parent_pairs`


@kernel
def exclude_orphans(candidate_mask: Floats, terms: TermStructure, included_mask: Floats) -> None:
    """Clear `candidate_mask` at each term that has a parent outside `included_mask`."""
    pairs = terms.parent_pairs
    for i in range(len(pairs)):
        if not included_mask[pairs[i, _PARENT]]:
            candidate_mask[pairs[i, _CHILD]] = 0.0


@kernel
def exclude_required_parents(
    removable_mask: Floats, terms: TermStructure, included_mask: Floats
) -> None:
    """Clear `removable_mask` at each parent of a term in `included_mask`."""
    pairs = terms.parent_pairs
    for i in range(len(pairs)):
        if included_mask[pairs[i, _CHILD]]:
            removable_mask[pairs[i, _PARENT]] = 0.0


@kernel
def include_parents(mask: Floats, terms: TermStructure) -> None:
    """Set `mask` at each parent of a term that it has. A term must list all its ancestors."""
    pairs = terms.parent_pairs
    for i in range(len(pairs)):
        if mask[pairs[i, _CHILD]]:
            mask[pairs[i, _PARENT]] = 1.0


@kernel
def is_hierarchical(included_mask: Floats, terms: TermStructure) -> bool:
    """Return whether every term in `included_mask` has all its parents there too."""
    pairs = terms.parent_pairs
    for i in range(len(pairs)):
        if included_mask[pairs[i, _CHILD]] > included_mask[pairs[i, _PARENT]]:
            return False
    return True
