"""Define the interface of a design, and the records that its kernels take."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Values, in_place, kernel
from stepaway.engine.numerics.linalg import add_product, assign_values
from stepaway.engine.settings import Settings
from stepaway.engine.shared_data_settings import SharedDataSettings


class DataSplit(NamedTuple):
    """One of a replicate's samples: training, holdout or validation."""

    x: Floats  # (columns, rows)
    response: Response
    signal: Floats  # (rows,) Xβ, the true linear predictor without an intercept
    factors: Floats  # (factors, rows) latent draws that candidates may share
    drawn_mask: Floats  # (columns,) 1 where the column of `x` has been drawn
    substream: int  # the response's substream; in a held-out split, the columns' ones follow it


class DesignParameters(NamedTuple):
    """A design's settings in the form that its kernels take. Threads share the arrays."""

    scalars: Floats = np.zeros(0)  # each design defines its own
    matrix: Floats = np.zeros((0, 0))  # each design defines its own
    covariance: Floats = np.zeros((0, 0))  # of the leading columns, when `sigma_x` is 1


class Candidate(NamedTuple):
    """A numeric or categorical variable that a method may select."""

    name: str
    levels: tuple[str, ...] = ()  # if categorical; each but the first has an indicator column

    @property
    def labels(self) -> tuple[str, ...]:
        """One label for each column: `name[level]`, or `name` for a numeric candidate."""
        return tuple(f"{self.name}[{category}]" for category in self.levels[1:]) or (self.name,)


class Design(ABC):
    """A distribution of candidates, defined as a transformation of independent draws.

    Each column starts as normal draws with standard deviation `sigma_x`, which `transform_column`
    turns into its values.
    """

    process: ClassVar[str]  # the value of `data.process` that selects it
    structure: ClassVar[str | None] = None  # the value of `data.structure`, if the process has any
    data_keys: ClassVar[tuple[str, ...]] = ("sigma_x",)  # the design-specific keys that it uses
    extra_settings: ClassVar[tuple[type[Settings], ...]] = ()  # keys that it adds to `[data]`
    implying_key: ClassVar[str | None] = None  # a key whose presence selects this design
    is_builtin: ClassVar[bool] = True  # a scenario may name it
    may_have_proxies: ClassVar[bool] = True  # a nuisance candidate may be a proxy
    has_independent_rows: ClassVar[bool] = True
    has_sequential_columns: ClassVar[bool] = False  # each column depends on those before it
    has_uniform_factors: ClassVar[bool] = False  # factors are uniform on [0, 1), not normal
    no_covariance_reason: ClassVar[str] = ""  # why it has no population covariance; "" if it has

    @staticmethod
    @abstractmethod
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        """Transform the draws in `split.x[column_index]` into values, in place. Must be a kernel.

        `previous_value` is the column's last training value, or 0 if `split` is the training split.
        """

    @staticmethod
    @kernel
    def multiply_by_covariance(parameters: DesignParameters, vector: Floats, out: Floats) -> None:
        """Set `out` to Σ `vector`, where Σ is the covariance at `sigma_x` = 1. Must be a kernel.

        By default Σ is `parameters.covariance` in the leading columns, and the identity after them.
        """
        leading_count = len(parameters.covariance)
        assign_values(out, vector)
        assign_values(out[:leading_count], 0.0)
        for i in range(leading_count):
            if vector[i]:
                add_product(out[:leading_count], vector[i], parameters.covariance[i])

    def build_parameters(self, data: SharedDataSettings) -> DesignParameters:
        """Return the record that the design's kernels take."""
        return DesignParameters()

    def count_factors(self, data: SharedDataSettings) -> int:
        """Return the number of latent factors to draw for each row."""
        return 0

    def get_pool_size(self, data: SharedDataSettings) -> int:
        """Return how many rows its uniform factor chooses among without replacement, or 0."""
        return 0

    def count_factor_only_columns(self, data: SharedDataSettings) -> int:
        """Return how many leading columns depend only on the factors, and so need no draws."""
        return 0

    def get_candidates(self, data: SharedDataSettings) -> Sequence[Candidate] | None:
        """Return the candidates if the design supplies their names and units, or else None."""
        return None

    def get_response_name(self, data: SharedDataSettings) -> str:
        """Return the name of the response variable."""
        return "y"

    def is_loaded(self, data: SharedDataSettings) -> bool:
        """Return False while it lacks data that a run file omits, such as a table's contents."""
        return True

    def get_defaults(self, data: SharedDataSettings) -> dict[str, Any]:
        """Return the defaults of other `[data]` keys that follow from the design's settings."""
        return {}

    def check_settings(self, data: SharedDataSettings) -> None:  # noqa: B027 (an optional hook)
        """Raise `SettingError` if the design cannot draw candidates with these settings."""


@in_place
def apply_weighted_sum(
    target: Values, target_weight: float, addend: Values, addend_weight: float
) -> Values:
    """Set `target` to `target_weight` · `target` + `addend_weight` · `addend`."""
    return target_weight * target + addend_weight * addend
