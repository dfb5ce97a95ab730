"""The lasso and the relaxed lasso."""

from pydantic import Field

from stepaway.engine.methods.procedure import MethodSettings, PenalizedProcedure
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.settings import Settings
from stepaway.engine.tuning import paths


class LassoSettings(Settings):
    """The key that the lasso adds to `[[method]]`."""

    relax: bool = Field(False, description="blend with the unpenalised refit")


class Lasso(PenalizedProcedure):
    """Tunes an L1 penalty. The terms with a nonzero coefficient count as selected."""

    name = "lasso"
    extra_settings = (LassoSettings,)
    has_tests = False

    def get_path_kind(self, method: MethodSettings) -> int:
        return paths.LASSO

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        parameters = super().build_parameters(method, default_parameters)
        return parameters._replace(is_relaxed=method.get_extra_settings(LassoSettings).relax)

    def describe_settings(self, method: MethodSettings) -> str:
        return ", relaxed," if method.get_extra_settings(LassoSettings).relax else ""


COMPONENTS = [Lasso()]
