"""Selection by marginal (univariable) tests."""

from stepaway.engine.fitting import codes
from stepaway.engine.fitting.model import (
    FOR_ENTRY_TESTS,
    add_term,
    clear_model,
    drop_term,
    refit_model,
)
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods.procedure import CompiledProcedure, MethodSettings
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import sum_values
from stepaway.engine.search.criteria import P_VALUE
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.ranking import find_extreme_term, score_entries
from stepaway.engine.search.state import record_fit_failure
lazy from stepaway.engine.methods.selector import Selector


class Marginal(CompiledProcedure):
    """Tests each candidate alone, and fits those with the smallest p-values together."""

    name = "marginal"
    supports_user_data = True
    has_fixed_size = True

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters._replace(starts_from_full=False, criterion=P_VALUE)

    @staticmethod
    @kernel
    def finalize_model(
        selector: Selector,
        parameters: MethodParameters,
        x: Floats,
        response: Response,
        row_indices: Ints,
    ) -> None:
        """Add the forced terms, and then the top-ranked candidates, up to `term_count` in all."""
        fit = selector.fit
        search = selector.search
        if search.status.stop_code[0] != codes.NO_SEARCH:
            return
        clear_model(fit, FOR_ENTRY_TESTS)
        refit_model(fit)
        score_entries(fit, search, False, True)
        forced_count = int(sum_values(search.forced_mask))
        if forced_count > 0:
            for term in range(len(search.forced_mask)):
                if search.forced_mask[term]:
                    _add_term_if_independent(selector, term)
        for _ in range(parameters.term_count - forced_count):
            term = find_extreme_term(fit, search, parameters, search.entry_tests, 1)
            if term == codes.NO_TERM:
                break
            _add_term_if_independent(selector, term)
        record_fit_failure(search, refit_model(fit))

    def describe_settings(self, method: MethodSettings) -> str:
        return f" top {method.size}"

    def describe_final_model(self, method: MethodSettings, size_text: str, row_count: int) -> str:
        return f"Each candidate was tested on its own. The model is the strongest {size_text}."


@kernel
def _add_term_if_independent(selector: Selector, term: int) -> None:
    """Remove `term` from the ranking, and add it unless all its columns are collinear."""
    selector.search.entry_tests.statistic[term] = codes.UNTESTABLE
    if add_term(selector.fit, term) == 0:
        drop_term(selector.fit, term)


COMPONENTS = [Marginal()]
