"""Sample splitting, which separates selection from inference."""

from stepaway.engine.fitting.model import update_estimates
from stepaway.engine.fitting.response import Response
from stepaway.engine.fitting.sample import load_sample
from stepaway.engine.methods.procedure import (
    CompiledProcedure,
    DataShape,
    InnerSearchSettings,
    MethodSettings,
)
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import assign_values
from stepaway.engine.search.initialization import fit_terms
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.search.state import record_fit_failure
lazy from stepaway.engine.methods.selector import Selector


class SampleSplitting(CompiledProcedure):
    """Searches on the first half of the rows, then estimates and tests on the second half."""

    name = "split"
    extra_settings = (InnerSearchSettings,)
    supports_user_data = True

    def get_direction(self, method: MethodSettings) -> str:
        return method.get_extra_settings(InnerSearchSettings).search

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters._replace(splits_sample=True)

    def get_search_shape(self, method: MethodSettings, shape: DataShape) -> DataShape:
        return shape._replace(row_count=shape.row_count // 2)

    @staticmethod
    @kernel
    def finalize_model(
        selector: Selector,
        parameters: MethodParameters,
        x: Floats,
        response: Response,
        row_indices: Ints,
    ) -> None:
        """Save the first half's estimates, and refit the selected terms on the second half."""
        fit = selector.fit
        search = selector.search
        if search.status.has_failed[0]:
            return
        assign_values(search.term_scratch, fit.model.included_mask)
        update_estimates(fit)
        assign_values(search.selection_estimates, 0.0)
        for slot in range(fit.model.column_count[0]):
            column = fit.model.column_indices[slot]
            search.selection_estimates[column] = fit.model.coefficients[slot]
        load_sample(fit.sample, x, response, row_indices[len(row_indices) // 2 :])
        record_fit_failure(search, fit_terms(fit, search.term_scratch, search, parameters))


COMPONENTS = [SampleSplitting()]
