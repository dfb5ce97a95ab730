"""The oracle, a benchmark that knows the true model."""

from stepaway.engine.methods.procedure import CompiledProcedure, DataShape, MethodSettings
from stepaway.engine.search.parameters import MethodParameters


class Oracle(CompiledProcedure):
    """Fits the true variables and any forced terms."""

    name = "oracle"
    uses_true_model = True
    is_data_dependent = False

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters._replace(max_nuisance_count=0)

    def get_search_shape(self, method: MethodSettings, shape: DataShape) -> DataShape:
        return shape._replace(column_count=shape.true_variable_count)


COMPONENTS = [Oracle()]
