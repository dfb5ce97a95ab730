"""Share one path among forward searches, which take the same steps until one of them stops.

They run from the strictest stopping rule to the loosest, so each resumes from the previous model.
"""

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import Fit, convert_to_deviance_gain
from stepaway.engine.numerics.kernel import kernel
from stepaway.engine.numerics.linalg import TIE_TOLERANCE
from stepaway.engine.search.criteria import (
    P_VALUE,
    SIZE,
    ModelDimensions,
    compute_criterion_penalty,
    resize_dimensions,
)
from stepaway.engine.search.parameters import MethodParameters, is_significant
from stepaway.engine.search.state import ENTRY_TEST, Search, get_model_dimensions


@kernel
def try_resume_search(fit: Fit, search: Search, parameters: MethodParameters) -> bool:
    """Take over the finished forward `search`, if `parameters` would have made all its moves.

    Return whether it did; if not, the caller must start a new search. A search that had ended by
    its stopping rule is set to RUNNING again, without its final check.
    """
    status = search.status
    dimensions = get_model_dimensions(fit, search, parameters)
    stop_code = status.stop_code[0]
    is_stopped_by_rule = stop_code in (codes.NOTHING_QUALIFIES, codes.SIZE_REACHED)
    is_exhausted = stop_code in (
        codes.NO_CANDIDATES,
        codes.NO_DEGREES_OF_FREEDOM,
        codes.PERFECT_FIT,
    )
    if len(fit.sample.terms.multicolumn_terms) or status.has_failed[0]:
        return False
    if not (is_stopped_by_rule or is_exhausted):
        return False
    if parameters.criterion == SIZE:
        if dimensions.term_count > parameters.term_count or is_exhausted:
            return False
    elif not _do_all_entries_qualify(fit, search, parameters, dimensions):
        return False
    if is_stopped_by_rule:
        status.stop_code[0] = codes.RUNNING
        status.idle_check_count[0] = 0
        search.path.length[0] = status.move_count[0]
    return True


@kernel
def _do_all_entries_qualify(
    fit: Fit, search: Search, parameters: MethodParameters, dimensions: ModelDimensions
) -> bool:
    """Return whether every entry on the path qualifies under `parameters`.

    `dimensions` describes the model at the end of the path. Every term must have one column.
    """
    move_count = search.status.move_count[0]
    cache = search.critical_value_cache[parameters.method_index, ENTRY_TEST]
    for step in range(move_count):
        statistic = search.path.statistic[step]
        residual_df = search.path.residual_df[step]
        if parameters.criterion == P_VALUE:
            qualifies = is_significant(cache, parameters.entry_alpha, statistic, 1, residual_df)
        else:
            steps_back = move_count - step
            dimensions_before = resize_dimensions(
                dimensions, dimensions.column_count - steps_back, dimensions.term_count - steps_back
            )
            penalty = compute_criterion_penalty(parameters.criterion, dimensions_before, 1, False)
            gain = convert_to_deviance_gain(fit, statistic, 1, residual_df)
            qualifies = gain - penalty > TIE_TOLERANCE
        if not qualifies:
            return False
    return True
