"""Stepwise selection from a shortlist, which simulates an expert's prior knowledge."""

from pydantic import Field

from stepaway.engine.methods.procedure import (
    CompiledProcedure,
    DataShape,
    InnerSearchSettings,
    MethodSettings,
)
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.settings import Settings, StrictInteger


class ShortlistSettings(Settings):
    """The key that sets the length of the shortlist."""

    others: StrictInteger = Field(5, ge=0, description="nuisance candidates on a shortlist")


class Shortlist(CompiledProcedure):
    """Searches among the true variables and the first `others` nuisance candidates."""

    name = "shortlist"
    extra_settings = (InnerSearchSettings, ShortlistSettings)
    uses_true_model = True

    def get_direction(self, method: MethodSettings) -> str:
        return method.get_extra_settings(InnerSearchSettings).search

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        nuisance_count = method.get_extra_settings(ShortlistSettings).others
        return default_parameters._replace(max_nuisance_count=min(nuisance_count, 2**31))

    def describe_settings(self, method: MethodSettings) -> str:
        nuisance_count = method.get_extra_settings(ShortlistSettings).others
        return f" on the true ones and {nuisance_count:,} others"

    def get_search_shape(self, method: MethodSettings, shape: DataShape) -> DataShape:
        nuisance_count = method.get_extra_settings(ShortlistSettings).others
        shortlist_size = shape.true_variable_count + nuisance_count
        return shape._replace(column_count=min(shape.column_count, shortlist_size))


COMPONENTS = [Shortlist()]
