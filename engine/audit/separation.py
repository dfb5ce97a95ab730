"""Find levels with a constant response, the most common cause of separation in real tables."""

import numpy as np

from stepaway.engine.trace.dataset import Dataset


def find_separated_levels(dataset: Dataset, term_index: int) -> dict[str, int]:
    """Return the row count, by label, of each level of a term in which the response is constant.

    A numeric term counts as having levels only if it takes exactly two values.
    """
    term = dataset.terms[term_index]
    values = dataset.get_term_values(term_index)
    if term.levels:
        row_masks = {
            f"{term.name}[{level_name}]": values == index
            for index, level_name in enumerate(term.levels)
        }
    elif len(distinct_values := np.unique(values)) == 2:
        row_masks = {f"{term.name} = {value:g}": values == value for value in distinct_values}
    else:
        return {}
    return {
        label: int(row_mask.sum())
        for label, row_mask in row_masks.items()
        if not np.ptp(dataset.y[row_mask])
    }
