"""Combine the shared keys of `[data]` with those that families and designs add, and check them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from stepaway.engine.designs import DESIGNS, Design
from stepaway.engine.designs.design import Candidate
from stepaway.engine.designs.table import TableSettings
from stepaway.engine.families import FAMILIES, Family
from stepaway.engine.generate.naming import (
    check_candidate_names,
    find_forced_terms,
    find_index_by_name,
    make_named_candidates,
)
from stepaway.engine.numerics.kernel import Ints
from stepaway.engine.settings import (
    MAX_VALUES,
    Choice,
    Effect,
    SettingError,
    merge_settings_classes,
)
from stepaway.engine.shared_data_settings import SharedDataSettings

_COMPONENTS: list[Family | Design] = [*FAMILIES.values(), *DESIGNS]
if TYPE_CHECKING:
    Process = str
    Structure = str
    Response = str
else:
    Process = Choice[Literal[*(design.process for design in DESIGNS)]]
    Structure = Choice[Literal[*(design.structure for design in DESIGNS if design.structure)]]
    Response = Choice[Literal[*FAMILIES]]

# The keys that affect neither the candidates nor the true coefficients.
RESPONSE_KEYS = ("sigma_y", "snr", "r_squared", "base_rate")


class _RegisteredDataSettings(SharedDataSettings):
    """Restricts three keys to the names of the registered designs and families."""

    process: Process = SharedDataSettings.model_fields["process"]  # type: ignore[assignment]
    structure: Structure = SharedDataSettings.model_fields["structure"]  # type: ignore[assignment]
    response: Response = SharedDataSettings.model_fields["response"]  # type: ignore[assignment]


if TYPE_CHECKING:
    _MergedDataSettings = _RegisteredDataSettings
else:
    _MergedDataSettings = merge_settings_classes(
        _RegisteredDataSettings,
        (extra_class for component in _COMPONENTS for extra_class in component.extra_settings),
    )


class DataSettings(_MergedDataSettings):
    """The data-generating process of one cell of a scenario's grid."""

    @property
    def family(self) -> Family:
        return FAMILIES[self.response]

    @property
    def design(self) -> Design:
        (matching_design,) = (
            design
            for design in DESIGNS
            if design.process == self.process and design.structure in (None, self.structure)
        )
        return matching_design

    @property
    def default_effect(self) -> Effect:
        return self.family.get_default_effect(self)

    @property
    def validation_row_count(self) -> int:
        return self.validation or self.observations

    @property
    def is_nuisance_all_noise(self) -> bool:
        """Whether every nuisance candidate is known to be noise."""
        return self.process == "independent" or not self.design.may_have_proxies

    @property
    def has_fixed_true_columns(self) -> bool:
        """Whether a column represents the same variable in every replicate."""
        return self.effect.has_fixed_columns or not self.design.is_builtin

    @property
    def term_widths(self) -> Ints:
        """The number of columns of each candidate."""
        if candidates := self.design.get_candidates(self):
            return np.array([len(candidate.labels) for candidate in candidates])
        return np.ones(self.candidates, int)

    @property
    def column_count(self) -> int:
        return int(self.term_widths.sum()) if self.design.get_candidates(self) else self.candidates

    def list_candidates(self) -> Sequence[Candidate]:
        """Return the design's candidates, or else those of `effect.by_name` and numbered ones."""
        names = [name for name, _ in self.effect.by_name or ()]
        return self.design.get_candidates(self) or make_named_candidates(names, self.candidates)

    def find_forced_columns(self, keep: Sequence[str]) -> Ints:
        """Return the index of the first column of each candidate named in `keep`."""
        term_indices = find_forced_terms(
            keep, lambda: (candidate.name for candidate in self.list_candidates())
        )
        return np.asarray((self.term_widths.cumsum() - self.term_widths)[term_indices])

    def list_column_labels(self) -> list[str]:
        """Return the label of every column of the design matrix."""
        return [label for candidate in self.list_candidates() for label in candidate.labels]

    def find_effect_columns(self) -> list[int]:
        """Return the column index of each listed coefficient, or [] if the columns are random."""
        if not self.effect.has_fixed_columns:
            return []
        if not (self.effect.by_name and self.design.get_candidates(self)):
            return list(range(len(self.effect.explicit_values or ())))
        index_by_label = {label: index for index, label in enumerate(self.list_column_labels())}
        reference_labels = {
            f"{candidate.name}[{candidate.levels[0]}]"
            for candidate in self.list_candidates()
            if candidate.levels
        }
        if invalid_names := reference_labels.intersection(dict(self.effect.by_name)):
            raise SettingError(
                "effect.by_name",
                f"{min(invalid_names)} is the level that the others are compared with, so it "
                "stays at 0",
            )
        return [
            find_index_by_name(name, index_by_label, "effect.by_name")
            for name, _ in self.effect.by_name
        ]

    @model_validator(mode="before")
    @classmethod
    def _infer_design(cls, user_input: Any) -> Any:
        """Default `process` and `structure` to those of a design whose `implying_key` is set."""
        if not isinstance(user_input, dict):
            return user_input
        for design in DESIGNS:
            if user_input.get(design.implying_key) is not None:
                implied = {"process": design.process, "structure": design.structure}
                user_input = {key: value for key, value in implied.items() if value} | user_input
        return user_input

    @model_validator(mode="after")
    def _fill_dependent_defaults(self) -> Self:
        """Set the keys whose defaults or values depend on other keys."""
        explicit_keys = self.model_fields_set
        field_values = vars(self)  # written directly, since the model is frozen
        for key, default in self.design.get_defaults(self).items():
            if key not in explicit_keys or field_values[key] is None:
                field_values[key] = default
        if "holdout" not in explicit_keys:
            field_values["holdout"] = self.observations
        unset_keys = {"min", "max"} - self.effect.model_fields_set
        default_bounds = {key: getattr(self.default_effect, key) for key in unset_keys}
        field_values["effect"] = self.effect.model_copy(update=default_bounds)
        if self.effect.explicit_values is not None and self.design.is_loaded(self):
            field_values["true_variables"] = self._count_true_variables(self.effect.explicit_values)
        return self

    def _count_true_variables(self, coefficients: Sequence[float]) -> int:
        """Validate the listed `coefficients`, and return how many candidates get a nonzero one."""
        (key,) = self.effect.to_document()
        max_count = self.column_count if self.effect.has_fixed_columns else self.candidates
        if len(coefficients) > max_count:
            raise SettingError(
                f"effect.{key}",
                f"it has {len(coefficients):,} numbers, for {max_count:,} candidates",
            )
        if self.effect.by_name and not self.design.get_candidates(self):
            check_candidate_names([name for name, _ in self.effect.by_name], max_count)
        if self.effect.has_fixed_columns:
            column_indices = self.find_effect_columns()
            if len(set(column_indices)) < len(column_indices):
                raise SettingError("effect.by_name", "a name is listed twice")
            term_indices = np.repeat(np.arange(self.candidates), self.term_widths)[column_indices]
            return len(set(term_indices[np.flatnonzero(coefficients)].tolist()))
        nonzero_count = int(np.count_nonzero(coefficients))
        is_explicit = "true_variables" in self.model_fields_set
        if is_explicit and self.true_variables not in (nonzero_count, len(coefficients)):
            raise SettingError(
                "effect.values",
                f"it needs {self.true_variables} numbers, one for each of true_variables, "
                f"got {len(coefficients)}",
            )
        return nonzero_count

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        self.design.check_settings(self)
        row_count = self.observations + self.holdout + (self.validation or 0)
        value_count = row_count * self.column_count
        if value_count > MAX_VALUES:
            validation_term = " + validation" if self.validation else ""
            raise SettingError(
                "candidates",
                f"(observations + holdout{validation_term}) × candidates "
                f"is {value_count:,}; the limit is {MAX_VALUES:,}",
            )
        if self.effect.min > self.effect.max:
            raise SettingError(
                "effect.min",
                f"it is {self.effect.min:g}, and must not exceed max, {self.effect.max:g}",
            )
        if self.true_variables > self.candidates:
            raise SettingError(
                "true_variables",
                f"it is {self.true_variables}, and must not exceed candidates, which is "
                f"{self.candidates}",
            )
        self.family.check_settings(self)
        self._check_signal()
        effect_count = len(self.effect.values) if self.effect.values else self.true_variables
        if self.combine != "none" and effect_count < 2:
            raise SettingError(
                "combine", f"it needs at least two true variables, got {effect_count}"
            )
        return self

    def _check_signal(self) -> None:
        """Raise `SettingError` if `snr` or `r_squared` is set but cannot determine the noise SD."""
        if self.snr and self.r_squared:
            raise SettingError("r_squared", "give either this or snr")
        key = "snr" if self.snr else "r_squared"
        if self.signal_to_noise and self.uses_setting(key):
            if self.design.no_covariance_reason:
                raise SettingError(key, f"{self.design.no_covariance_reason}. Give sigma_y")
            if not self.true_variables or (
                self.effect.explicit_values is None and not self.effect.max
            ):
                raise SettingError(key, "with no true variable there is no signal. Give sigma_y")
            if self._has_cancelling_effects():
                raise SettingError(key, "these effects cancel, so there is no signal. Give sigma_y")

    def _has_cancelling_effects(self) -> bool:
        """Return whether βᵀΣβ is 0, to rounding, for fixed effects on a matrix or table design."""
        if not (
            self.effect.has_fixed_columns
            and self.design.implying_key
            and self.design.is_loaded(self)
        ):
            return False
        covariance = self.design.build_parameters(self).covariance
        coefficients = np.zeros(self.column_count)
        coefficients[self.find_effect_columns()] = self.effect.explicit_values
        correlated, independent = np.split(coefficients, [len(covariance)])
        signal_variance = correlated @ covariance @ correlated + independent @ independent
        return bool(signal_variance <= 1e-12 * correlated**2 @ covariance.diagonal())

    def is_derived(self, key: str) -> bool:
        """Return whether the value of `key` follows from other settings."""
        if key == "true_variables":
            return self.effect.explicit_values is not None
        if key == "sampling":
            sampling = self.get_extra_settings(TableSettings).sampling
            return sampling == self.design.get_defaults(self).get(key)
        return key == "candidates" and key in self.design.get_defaults(self)

    def uses_setting(self, key: str) -> bool:
        """Return whether `key` has any effect, given the other settings."""
        return not self.get_unused_reason(key)

    def get_unused_reason(self, key: str) -> str:
        """Return a phrase to follow "it has no effect", or "" if `key` has an effect."""
        is_component_key = any(key in component.data_keys for component in _COMPONENTS)
        if is_component_key and key not in (*self.family.data_keys, *self.design.data_keys):
            is_replaced = key == "sigma_x" or self.design.process == _find_process_for_key(key)
            if is_replaced and self.design.implying_key:
                return f"beside {self.design.implying_key}, which takes its place"
            return f"without {_describe_enabling_setting(key)}"
        if key == "sigma_y" and self.signal_to_noise:
            return f"beside {'snr' if self.snr else 'r_squared'}"
        return ""

    def to_document(self) -> dict[str, Any]:
        return {
            key: value for key, value in super().to_document().items() if self.uses_setting(key)
        }


def _find_process_for_key(key: str) -> str | None:
    """Return the `process` of the first design that uses `key`, or None."""
    return next((design.process for design in DESIGNS if key in design.data_keys), None)


def _describe_enabling_setting(key: str) -> str:
    """Return, in scenario syntax, the settings under which `key` has an effect."""
    designs = [design for design in DESIGNS if key in design.data_keys and design.is_builtin]
    if len(designs) == 1 and designs[0].structure:
        return f'process = "{designs[0].process}" and structure = "{designs[0].structure}"'
    alternatives = [f'process = "{design.process}"' for design in designs]
    alternatives += [
        f'response = "{name}"' for name, family in FAMILIES.items() if key in family.data_keys
    ]
    return " or ".join(dict.fromkeys(alternatives))
