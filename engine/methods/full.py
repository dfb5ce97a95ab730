"""The full model."""

from stepaway.engine.methods.procedure import CompiledProcedure, MethodSettings
from stepaway.engine.search.parameters import MethodParameters


class FullModel(CompiledProcedure):
    """Fits every allowed candidate, with no selection."""

    name = "full"
    supports_user_data = True
    is_data_dependent = False

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters


COMPONENTS = [FullModel()]
