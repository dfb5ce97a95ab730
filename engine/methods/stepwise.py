"""Forward, backward and bidirectional selection."""

from stepaway.engine.methods.procedure import CompiledProcedure, MethodSettings
from stepaway.engine.search.parameters import MethodParameters


class _Stepwise(CompiledProcedure):
    """A stepwise search whose direction is the procedure's `name`."""

    supports_user_data = True

    def get_direction(self, method: MethodSettings) -> str:
        return self.name

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters


class Forward(_Stepwise):
    """Starts from the forced terms alone, and adds one term at each step."""

    name = "forward"


class Backward(_Stepwise):
    """Starts from the full model, and removes one term at each step."""

    name = "backward"


class Bidirectional(_Stepwise):
    """Starts from the model that the key `start` names, and both adds and removes terms."""

    name = "bidirectional"


COMPONENTS = [Forward(), Backward(), Bidirectional()]
