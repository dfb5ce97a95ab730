"""Recursive feature elimination."""

import math

from stepaway.engine.methods.procedure import DataShape, MethodSettings, PenalizedProcedure
from stepaway.engine.settings import SettingError
from stepaway.engine.tuning import paths

# Each of p removals refits a model of up to p columns, so a path costs about rows × p².
MAX_OPERATIONS = 10**10


class RecursiveElimination(PenalizedProcedure):
    """Removes one column at a time by a penalised fit, and refits the rest with no penalty."""

    name = "rfe"

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:
        super().check_data_shape(method, shape)
        max_columns = math.isqrt(MAX_OPERATIONS // shape.row_count)
        screened_columns = shape.column_count * (method.screen or 1)
        if screened_columns > max_columns:
            raise SettingError(
                "procedure",
                f"rfe takes at most {max_columns:,} columns with {shape.row_count:,} rows, not "
                f"{screened_columns:,.0f}, as its time grows with rows × columns². Use the lasso, "
                "fewer candidates or a screen",
            )

    def get_path_kind(self, method: MethodSettings) -> int:
        return paths.ELIMINATION


COMPONENTS = [RecursiveElimination()]
