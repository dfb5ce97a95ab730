"""The base classes of procedures. Each kind of procedure has one abstract method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

from numpy.typing import NDArray
from pydantic import Field

from stepaway.engine.families import Family
from stepaway.engine.fitting.response import Response
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.search.parameters import MethodParameters
from stepaway.engine.settings import Choice, SettingError, Settings
from stepaway.engine.tuning import paths
lazy from stepaway.engine.methods.selector import Selector

Direction = Literal["forward", "backward", "bidirectional"]


class InnerSearchSettings(Settings):
    """The key of the procedures that wrap a stepwise search."""

    search: Choice[Direction] = Field(
        "forward", description="the search inside shortlist and split"
    )


class MethodSettings(Protocol):
    """The part of `Method` that a procedure may read.

    It is a protocol because `Method` is itself built from the procedures' `extra_settings`.
    """

    @property
    def label(self) -> str: ...
    @property
    def criterion(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def folds(self) -> int: ...
    @property
    def keep(self) -> Sequence[str]: ...
    @property
    def screen(self) -> float | None: ...
    @property
    def direction(self) -> str | None: ...
    @property
    def adds_terms(self) -> bool: ...
    @property
    def starts_from_full(self) -> bool: ...
    @property
    def uses_p_values(self) -> bool: ...
    @property
    def has_fixed_size(self) -> bool: ...
    @property
    def tuning_criterion(self) -> str | None: ...
    def get_extra_settings[S: Settings](self, settings_class: type[S]) -> S: ...


class DataShape(NamedTuple):
    """The dimensions and the family of the data on which a method runs."""

    row_count: int
    column_count: int
    true_variable_count: int
    family: Family


class Coefficients(NamedTuple):
    """A linear predictor's coefficients, in the columns' original units."""

    intercept: float
    slopes: Floats


# A model that has no coefficients: a function from x, (rows, columns), to the linear predictor.
type Predictor = Callable[[Floats], Floats]


class Procedure(ABC):
    """An algorithm that selects or estimates a model. A `Method` supplies its settings."""

    name: ClassVar[str]
    extra_settings: ClassVar[tuple[type[Settings], ...]] = ()  # keys that it adds to `[[method]]`
    is_builtin: ClassVar[bool] = True  # a scenario may name it
    supports_user_data: ClassVar[bool] = False  # it can be run on a user's table
    uses_true_model: ClassVar[bool] = False  # it is told which variables are true
    is_data_dependent: ClassVar[bool] = True  # which terms are in the model depends on the data
    selects_terms: ClassVar[bool] = True  # its selection metrics are defined
    uses_criterion: ClassVar[bool] = False  # it uses `criterion` without a stepwise search
    is_always_tuned: ClassVar[bool] = False  # by cross-validation, or on the validation rows
    has_fixed_size: ClassVar[bool] = False  # its model always has `size` terms
    has_tests: ClassVar[bool] = True  # it reports p-values and confidence intervals
    has_posterior: ClassVar[bool] = False  # it reports posterior intervals

    @property
    def has_intervals(self) -> bool:
        return self.has_tests or self.has_posterior

    def get_direction(self, method: MethodSettings) -> str | None:
        """Return the direction of the procedure's stepwise search, or None if it runs none."""
        return None

    def has_extra_setting(self, key: str) -> bool:
        """Return whether `key` is one of the keys that this procedure adds to `[[method]]`."""
        return any(key in settings_class.model_fields for settings_class in self.extra_settings)

    def get_effective_keys(self, method: MethodSettings, family: Family) -> set[str]:
        """Return the keys that affect this procedure, apart from those of a stepwise search."""
        return {
            key for settings_class in self.extra_settings for key in settings_class.model_fields
        }

    def check_settings(self, method: MethodSettings) -> None:  # noqa: B027 (optional)
        """Raise `SettingError` if the settings of `method` are inconsistent."""

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:  # noqa: B027 (optional)
        """Raise `SettingError` if `method` is not defined on data of this `shape`."""

    def get_path_kind(self, method: MethodSettings) -> int | None:
        """Return the code in `tuning/paths.py` of the path that it follows, or None."""
        if method.tuning_criterion and method.direction:
            return paths.FORWARD if method.adds_terms else paths.BACKWARD
        return None

    def describe_settings(self, method: MethodSettings) -> str:
        """Return a phrase on the procedure's settings, to be appended to its name."""
        return ""

    def describe_final_model(
        self, method: MethodSettings, size_text: str, row_count: int
    ) -> str | None:
        """Return a sentence on a final model reached without steps, or None for the default.

        `size_text` is the model's size in words, such as "3 variables".
        """
        return None


class CompiledProcedure(Procedure):
    """A procedure that runs in kernels: an initial model, any steps, and then `finalize_model`."""

    @property
    def has_finalizer(self) -> bool:
        """Whether the procedure overrides `finalize_model`."""
        return self.finalize_model is not CompiledProcedure.finalize_model

    @abstractmethod
    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        """Return `default_parameters` with any changes that this procedure needs.

        The defaults run the search in `method.direction`. With no direction, they fit every
        allowed term.
        """

    @staticmethod
    @kernel
    def finalize_model(
        selector: Selector,
        parameters: MethodParameters,
        x: Floats,
        response: Response,
        row_indices: Ints,
    ) -> None:
        """Modify the model in `selector` after the search has stopped. The default does nothing.

        An override must be a kernel. `x` is (columns, rows), and `row_indices` holds all the
        method's rows.
        """

    def get_inner_settings(self, method: MethodSettings) -> dict[str, Any] | None:
        """Return the settings of the method that `run_inner_method` runs, or None."""
        return None

    def get_search_shape(self, method: MethodSettings, shape: DataShape) -> DataShape:
        """Return the shape of the part of the data that the search uses."""
        return shape

    def check_data_shape(self, method: MethodSettings, shape: DataShape) -> None:
        row_count, column_count, *_ = self.get_search_shape(method, shape)
        if method.tuning_criterion == "cv":
            if row_count < 2 * method.folds:
                raise SettingError(
                    "folds",
                    f"{row_count} rows are too few for {method.folds} folds; "
                    "each fold needs at least 2",
                )
            row_count -= math.ceil(row_count / method.folds)  # the largest fold is held out
        if method.starts_from_full and method.screen is None and column_count > row_count - 2:
            qualifier = " in a fold" if method.tuning_criterion == "cv" else ""
            raise SettingError(
                "procedure",
                f"{self.name} begins with all {column_count:,} columns in the model, which takes "
                f"at least {column_count + 2:,} rows to fit and test, "
                f"and it has {row_count:,}{qualifier}. "
                "Use forward selection, fewer candidates, more rows or a screen",
            )


class PenalizedProcedure(CompiledProcedure):
    """A procedure that follows a path of penalised fits, and so allows more columns than rows."""

    supports_user_data = True
    is_always_tuned = True

    def build_parameters(
        self, method: MethodSettings, default_parameters: MethodParameters
    ) -> MethodParameters:
        return default_parameters._replace(starts_from_full=False)

    @abstractmethod
    def get_path_kind(self, method: MethodSettings) -> int: ...


class PythonSelector(Procedure):
    """A procedure that selects columns in Python. They then get an unpenalised fit."""

    @abstractmethod
    def select_columns(
        self, x: Floats, y: Floats, method: MethodSettings, family: Family, user_estimator: Any
    ) -> NDArray[Any]:
        """Return a boolean mask of the selected columns of `x`, which is (rows, columns).

        `user_estimator` is the user's selector, or None for a built-in procedure.
        """


class PythonEstimator(Procedure):
    """A procedure that estimates its model in Python, with no refit and no tests."""

    has_tests = False

    @abstractmethod
    def estimate_model(
        self, x: Floats, y: Floats, method: MethodSettings, family: Family, user_estimator: Any
    ) -> Coefficients | Predictor:
        """Fit `y` on `x`, (rows, columns), and return the coefficients, or else a predictor.

        `user_estimator` is the user's estimator, or None for a built-in procedure.
        """
