"""The registry of procedures, and `Method`: the settings of one `[[method]]` table."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, model_validator

from stepaway.engine.families import Family
from stepaway.engine.methods.procedure import CompiledProcedure, DataShape, Procedure
from stepaway.engine.registry import load_components
from stepaway.engine.search.criteria import CRITERIA, TUNING_CRITERIA
from stepaway.engine.search.parameters import ALL_NUISANCE, NO_FINALIZER, NO_PATH, MethodParameters
from stepaway.engine.settings import (
    Choice,
    Names,
    SettingError,
    Settings,
    SignificanceLevel,
    StrictInteger,
    merge_settings_classes,
)

_MODULES = [
    *("stepwise", "oracle", "full", "shortlist", "split", "best_subset", "marginal"),
    *("lasso", "ridge", "rfe", "bayes", "trees", "custom"),
]
PROCEDURES = {
    procedure.name: procedure for procedure in load_components(__name__, _MODULES, Procedure)
}
# The procedures that override `finalize_model`. `finalizer_index` is an index into this list.
FINALIZING_PROCEDURES: list[CompiledProcedure] = [
    procedure
    for procedure in PROCEDURES.values()
    if isinstance(procedure, CompiledProcedure) and procedure.has_finalizer
]

if TYPE_CHECKING:
    ProcedureName = str
    Criterion = str
else:
    ProcedureName = Choice[Literal[*PROCEDURES]]
    Criterion = Choice[Literal[*CRITERIA]]


class _SharedMethodSettings(Settings):
    """The keys of `[[method]]` that belong to no single procedure."""

    name: str = Field("", max_length=200, description="its label in results")
    procedure: ProcedureName = Field("forward", description="how the model is chosen")
    start: Choice[Literal["empty", "full"]] = Field(
        "empty", description="the model that the search begins with"
    )
    criterion: Criterion = Field("p-value", description="what decides each step")
    size: StrictInteger = Field(5, ge=1, le=10**9, description="terms in the final model")
    folds: StrictInteger = Field(5, ge=2, le=100, description="of cross-validation")
    rule: Choice[Literal["min", "one-se"]] = Field(
        "min", description="best tuning score, or simplest within 1 s.e."
    )
    enter: SignificanceLevel = Field(0.05, description="a candidate enters if p is below this")
    remove: SignificanceLevel = Field(0.10, description="a variable leaves if p is above this")
    adjust: Choice[Literal["none", "sidak"]] = Field(
        "none", description="correct p for the number of candidates"
    )
    confirm: SignificanceLevel | None = Field(
        None, description="p needed on the validation rows too"
    )
    keep: Names = Field((), description="candidates that are always in the model")
    nuisance: StrictInteger | None = Field(
        None, ge=0, description="offer only so many nuisance candidates"
    )
    screen: SignificanceLevel | None = Field(None, description="first test each; keep p below this")
    screen_in: Choice[Literal["alone", "full"]] = Field(
        "alone", description="the model in which the screen tests each"
    )
    test: Choice[Literal["score", "likelihood-ratio"]] = Field(
        "score", description="how p-values of a likelihood are computed"
    )


if TYPE_CHECKING:
    _AllMethodSettings = _SharedMethodSettings
else:
    _AllMethodSettings = merge_settings_classes(
        _SharedMethodSettings,
        (
            settings_class
            for procedure in PROCEDURES.values()
            for settings_class in procedure.extra_settings
        ),
    )


class Method(_AllMethodSettings):
    """A model-selection method: a procedure, with the shared keys and every procedure's keys."""

    mapping_keys = ("prior",)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        self.kind.check_settings(self)
        if (
            (self.criterion == "size" or self.tuning_criterion)
            and self.adds_terms
            and self.removes_terms
        ):
            raise SettingError(
                "criterion",
                f'"{self.criterion}" needs a forward or backward search, not a bidirectional one',
            )
        forced_count = len(set(self.keep))
        if self.has_fixed_size and self.size < forced_count:
            raise SettingError(
                "size",
                f"{self.size} is less than the number of terms in keep ({forced_count}); "
                "size includes forced terms",
            )
        return self

    @property
    def kind(self) -> Procedure:
        """The `Procedure` object that the key `procedure` names."""
        return PROCEDURES[self.procedure]

    @property
    def label(self) -> str:
        """The method's name in results, which defaults to its procedure's."""
        return self.name or self.procedure

    @property
    def direction(self) -> str | None:
        """The direction of the method's stepwise search, or None if it runs none."""
        return self.kind.get_direction(self)

    @property
    def adds_terms(self) -> bool:
        return self.direction in ("forward", "bidirectional")

    @property
    def removes_terms(self) -> bool:
        return self.direction in ("backward", "bidirectional")

    @property
    def starts_from_full(self) -> bool:
        return self.build_parameters().starts_from_full

    @property
    def uses_p_values(self) -> bool:
        return self.criterion == "p-value"

    @property
    def has_criterion(self) -> bool:
        """Whether the key `criterion` governs a stepwise or best-subset search."""
        return self.direction is not None or self.kind.uses_criterion

    @property
    def has_fixed_size(self) -> bool:
        """Whether the key `size` sets the number of terms in the final model."""
        return self.kind.has_fixed_size or (self.has_criterion and self.criterion == "size")

    @property
    def needs_tuning_kernels(self) -> bool:
        """Whether the method calls a `tuning_kernel`, and so needs a build that includes them."""
        if (inner_method := self.inner_method) and inner_method.needs_tuning_kernels:
            return True
        return self.kind.get_path_kind(self) is not None or self.confirms_entries

    @property
    def inner_method(self) -> Method | None:
        """The method that this one runs on resampled rows or modified responses, if any."""
        if not isinstance(self.kind, CompiledProcedure):
            return None
        inner_settings = self.kind.get_inner_settings(self)
        return None if inner_settings is None else Method(**inner_settings)

    @property
    def tuning_criterion(self) -> str | None:
        """How a point on a path is selected, "cv" or "validation"; None for an untuned method."""
        if self.criterion in TUNING_CRITERIA and (self.has_criterion or self.kind.is_always_tuned):
            return self.criterion
        return "cv" if self.kind.is_always_tuned else None

    @property
    def confirms_entries(self) -> bool:
        """Whether an entering term must also have p < `confirm` on the validation rows."""
        return self.confirm is not None and self.adds_terms and not self.tuning_criterion

    @property
    def uses_sidak(self) -> bool:
        """Whether entry tests have Šidák's correction for the number of candidates tested."""
        return self.adjust == "sidak" and self.adds_terms and self.uses_p_values

    @property
    def limits_nuisance(self) -> bool:
        """Whether the key `nuisance` limits the number of nuisance candidates."""
        return self.nuisance is not None and not self.kind.uses_true_model

    @property
    def needs_validation_rows(self) -> bool:
        return self.confirms_entries or self.tuning_criterion == "validation"

    @property
    def uses_likelihood_criterion(self) -> bool:
        """Whether models are compared by their likelihood, as with AIC, BIC or a fixed size."""
        return self.has_criterion and not (self.uses_p_values or self.tuning_criterion)

    @property
    def runs_in_python(self) -> bool:
        """Whether the method runs outside the search loop, and so has no steps to show."""
        return not isinstance(self.kind, CompiledProcedure)

    def uses_setting(self, key: str, family: Family) -> bool:
        """Return whether the setting `key` has any effect in `family`, given the other settings."""
        steps_by_p_value = self.direction is not None and self.uses_p_values
        is_used_by_key = {
            "start": self.adds_terms and self.removes_terms,
            "criterion": self.has_criterion or self.kind.is_always_tuned,
            "folds": self.tuning_criterion == "cv",
            "rule": self.tuning_criterion is not None,
            "adjust": steps_by_p_value and self.adds_terms,
            "confirm": self.adds_terms and not self.tuning_criterion,
            "size": self.has_fixed_size,
            "enter": steps_by_p_value and self.adds_terms,
            "remove": steps_by_p_value and self.removes_terms,
            "nuisance": not self.kind.uses_true_model,
            "screen_in": self.screen is not None,
            "test": (self.direction is not None or self.screen is not None)
            and not self.uses_likelihood_criterion
            and "test" in family.method_keys,
        }
        return (
            key in ("name", "procedure", "screen", "keep")
            or is_used_by_key.get(key, False)
            or key in self.kind.get_effective_keys(self, family)
        )

    def check_data_shape(
        self, row_count: int, column_count: int, true_variable_count: int, family: Family
    ) -> None:
        """Raise `SettingError` if the method is not defined on data of this shape and `family`."""
        if self.limits_nuisance:
            column_count = min(
                column_count, true_variable_count + len(self.keep) + (self.nuisance or 0)
            )
        self.kind.check_data_shape(
            self, DataShape(row_count, column_count, true_variable_count, family)
        )
        has_adjusted_r_squared = "adjusted_r_squared" in family.fit_outcomes
        if self.has_criterion and self.criterion == "adjusted-r2" and not has_adjusted_r_squared:
            raise SettingError(
                "criterion", f'"adjusted-r2" needs a linear response, got {family.name}'
            )
        if self.has_fixed_size and min(self.size, column_count) > row_count - 2:
            raise SettingError(
                "size",
                f"{row_count:,} rows can fit and test {row_count - 2:,} terms at most, "
                f"got {self.size:,}",
            )
        if self.has_fixed_size and self.has_criterion and self.size > column_count:
            raise SettingError(
                "size", f"there are only {column_count:,} candidates, got {self.size:,}"
            )
        if self.screen and self.screen_in == "full" and column_count > row_count - 2:
            raise SettingError(
                "screen_in",
                f"the full model takes {column_count + 2:,} rows to fit and test, "
                f"not {row_count:,}",
            )

    def get_effective_settings(self, family: Family) -> dict[str, Any]:
        """Return the settings other than `name` that have an effect, as a scenario writes them."""
        settings = {
            key: self.get_document_value(key)
            for key in self.to_document()
            if key != "name" and self.uses_setting(key, family)
        }
        if self.tuning_criterion:
            settings["criterion"] = self.tuning_criterion
        return settings

    def build_parameters(self, method_index: int = 0) -> MethodParameters:
        """Return the method as the record that kernels take.

        `method_index` is its index among the methods that share a `Selector`.
        """
        procedure = self.kind
        is_bidirectional = self.adds_terms and self.removes_terms
        path_kind = procedure.get_path_kind(self)
        default_parameters = MethodParameters(
            method_index=method_index,
            finalizer_index=FINALIZING_PROCEDURES.index(procedure)
            if procedure in FINALIZING_PROCEDURES
            else NO_FINALIZER,
            adds_terms=self.adds_terms,
            removes_terms=self.removes_terms,
            starts_from_full=self.start == "full" if is_bidirectional else not self.adds_terms,
            criterion=CRITERIA[self.tuning_criterion or self.criterion],
            entry_alpha=self.enter,
            removal_alpha=self.remove,
            screening_alpha=self.screen or 0.0,
            screens_in_full_model=self.screen_in == "full",
            term_count=self.size,
            is_data_dependent=procedure.is_data_dependent or self.screen is not None,
            selects_terms=procedure.selects_terms,
            has_tests=procedure.has_tests,
            uses_likelihood_ratio=self.uses_likelihood_criterion or self.test == "likelihood-ratio",
            uses_sidak=self.uses_sidak,
            confirmation_alpha=(self.confirm or 0.0) if self.confirms_entries else 0.0,
            path_kind=NO_PATH if path_kind is None else path_kind,
            fold_count=self.folds,
            uses_one_se_rule=self.rule == "one-se",
            has_inner_method=self.inner_method is not None,
            has_posterior=procedure.has_posterior,
            max_nuisance_count=min(self.nuisance or 0, 2**31)
            if self.limits_nuisance
            else ALL_NUISANCE,
        )
        if isinstance(procedure, CompiledProcedure):
            return procedure.build_parameters(self, default_parameters)
        return default_parameters
