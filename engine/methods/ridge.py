"""Ridge regression."""

from stepaway.engine.methods.procedure import MethodSettings, PenalizedProcedure
from stepaway.engine.tuning import paths


class Ridge(PenalizedProcedure):
    """Tunes an L2 penalty on all the candidates, with no selection."""

    name = "ridge"
    selects_terms = False
    has_tests = False

    def get_path_kind(self, method: MethodSettings) -> int:
        return paths.RIDGE


COMPONENTS = [Ridge()]
