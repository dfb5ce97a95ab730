"""Group the cells that differ only in their response's noise or base rate.

Such cells have the same candidates, so they share a chunk: the candidates are drawn, transformed
and standardised once, and each cell draws only its responses.
"""

import json
from collections.abc import Hashable, Sequence

from stepaway.engine.generate.data_settings import RESPONSE_KEYS
from stepaway.engine.generate.replicate import MAX_CELLS_SHARING_DESIGN
from stepaway.engine.study import Study

type CellGroup = tuple[int, ...]  # indices into a study's cells

# Sharing saves a draw, but gives each cell shorter chunks to aggregate. That cost grows with the
# square of the method count, since each method makes a chunk both shorter and costlier. So cells
# share only if observations × candidates is at least this many times methods².
_MIN_VALUES_FOR_SHARING = 50


def group_cells_by_design(
    study: Study, resume_states: Sequence[Hashable], worker_count: int = 1
) -> list[CellGroup]:
    """Partition the cell indices into groups that can share chunks. Grouping changes no result.

    `resume_states` has a value for each cell, and only cells with equal values are grouped.
    """
    # Python code draws one cell at a time; and with few replicates, grouping would idle workers.
    if study.needs_processes or study.replicate_count < 4 * worker_count:
        return [(cell_index,) for cell_index in range(len(resume_states))]
    min_value_count = _MIN_VALUES_FOR_SHARING * len(study.methods) ** 2
    groups: dict[Hashable, list[int]] = {}
    for cell_index, settings in enumerate(study.to_identity()["cells"]):
        data = study.cells[cell_index]
        group_key: Hashable = cell_index
        if data.observations * data.candidates >= min_value_count:
            design_settings = {
                key: value for key, value in settings.items() if key not in RESPONSE_KEYS
            }
            group_key = json.dumps(design_settings), resume_states[cell_index]
        groups.setdefault(group_key, []).append(cell_index)
    return [
        tuple(group[start : start + MAX_CELLS_SHARING_DESIGN])
        for group in groups.values()
        for start in range(0, len(group), MAX_CELLS_SHARING_DESIGN)
    ]
