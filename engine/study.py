"""Define a simulation study, and the identity that links it to its stored results."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any, Self

from stepaway.engine.designs.table import WITH_REPLACEMENT
from stepaway.engine.generate.custom_generator import CustomGenerator
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.settings import Settings

# Increment this whenever a change alters the results for a seed, and state in
# `store/run_writer.py` which stored runs are unaffected. The others cannot be resumed.
ENGINE_VERSION = 5

# `f(x, y)` that returns the selected columns, or a scikit-learn selector or estimator.
type CustomSelector = Any


# The keys of the first release. A later key is omitted while it has its default, so that
# adding a setting changes no study's identity.
_REQUIRED_IDENTITY_KEYS = {
    *("observations", "holdout", "candidates", "true_variables", "process", "correlation"),
    *("structure", "response", "sigma_x", "sigma_y", "base_rate", "centre", "combine"),
    *("effect", "min", "max", "sign", "values"),
    *("name", "procedure", "start", "criterion", "enter", "remove", "screen", "test", "search"),
    *("others", "folds", "prior_mean", "prior_sd", "prior_sigma"),
}
# The values implied by keys absent from an identity, where they differ from the field defaults.
_LEGACY_DEFAULTS = {"sampling": WITH_REPLACEMENT}


def to_identity_dict(settings: Settings, excluded_keys: Collection[str] = ()) -> dict[str, Any]:
    """Return `settings` as JSON-compatible values, without `excluded_keys` at any depth.

    A key is also omitted if it has its legacy default, or is optional and has its field default.
    """
    nested_keys = {key for key, value in settings if isinstance(value, Settings)}
    json_values = settings.model_dump(mode="json", exclude=nested_keys)
    fields = type(settings).model_fields
    return {
        key: to_identity_dict(value, excluded_keys) if key in nested_keys else json_values[key]
        for key, value in settings
        if key not in excluded_keys and (key, value) not in _LEGACY_DEFAULTS.items()
        if key in _REQUIRED_IDENTITY_KEYS
        or value != fields[key].get_default(call_default_factory=True)
    }


def _get_large_settings(cell: DataSettings) -> dict[str, Settings]:
    """Return the nested settings that may be large, and so are stored once for all cells."""
    return {
        key: value
        for key, value in cell
        if isinstance(value, Settings) and (key != "effect" or cell.effect.has_fixed_columns)
    }


@dataclass(frozen=True)
class Study:
    """A study runs every method on `replicate_count` replicates of every cell."""

    seed: int
    replicate_count: int
    cells: tuple[DataSettings, ...]
    methods: tuple[Method, ...]
    baseline: str | None = None  # the label of the reference method for paired differences
    selectors: Mapping[str, CustomSelector] = field(default_factory=dict)  # by method label
    custom_generator: CustomGenerator | None = None

    @cached_property
    def method_labels(self) -> list[str]:
        return [method.label for method in self.methods]

    @cached_property
    def data_axes(self) -> list[str]:
        """The data keys whose values differ between cells, the slowest-varying first."""
        change_counts = {
            key: sum(getattr(a, key) != getattr(b, key) for a, b in pairwise(self.cells))
            for key in DataSettings.model_fields
        }
        # A key whose value is derived from another key is not an axis.
        if all(cell.holdout == cell.observations for cell in self.cells):
            change_counts["holdout"] = 0
        for key in ("true_variables", "candidates", "sampling"):
            if all(cell.is_derived(key) for cell in self.cells):
                change_counts[key] = 0
        if all(str(cell.effect) == str(cell.default_effect) for cell in self.cells):
            change_counts["effect"] = 0
        axes = [key for key, change_count in change_counts.items() if change_count]
        return sorted(axes, key=change_counts.__getitem__)

    @cached_property
    def method_axes(self) -> list[str]:
        """The numeric method keys that are the only difference between some pair of methods."""
        axes = []
        for left, right in combinations(self.methods, 2):
            keys = [key for key, value in left if key != "name" and value != getattr(right, key)]
            if len(keys) == 1 and type(getattr(left, keys[0])) in (int, float):
                axes.append(keys[0])
        return list(dict.fromkeys(axes))

    @property
    def needs_processes(self) -> bool:
        """Whether a generator or a method runs in Python, so that threads would share the GIL."""
        return bool(self.custom_generator) or any(method.runs_in_python for method in self.methods)

    def adapt_nuisance_term(self, text: str) -> str:
        """Replace "nuisance" by the stepper's "noise" in `text`, if no cell can have proxies.

        A method's label is the user's text, and stays as it is wherever it appears.
        """
        if not self._is_nuisance_all_noise:
            return text
        labels = [label for label in self.method_labels if "nuisance" in label]
        pattern = "|".join([*map(re.escape, sorted(labels, key=len, reverse=True)), "nuisance"])
        return re.sub(pattern, lambda match: match[0] if match[0] in labels else "noise", text)

    @cached_property
    def _is_nuisance_all_noise(self) -> bool:
        return all(cell.is_nuisance_all_noise or not cell.true_variables for cell in self.cells)

    def select_cells(self, *cell_indices: int) -> Self:
        """Return a copy of the study with only the cells at `cell_indices`."""
        return replace(self, cells=tuple(self.cells[index] for index in cell_indices))

    def to_identity(self, include_paths: bool = False) -> dict[str, Any]:
        """Return, as JSON-compatible values, the settings that determine each replicate's results.

        `replicate_count` is excluded. Large settings are listed once under "shared", and cells
        refer to them by index. `include_paths` adds the path of each table, as a run file does.
        """
        shared_settings: list[Settings] = []
        cells = []
        for cell in self.cells:
            large_settings = _get_large_settings(cell)
            shared_settings += [
                settings for settings in large_settings.values() if settings not in shared_settings
            ]
            references = {
                key: {"shared": shared_settings.index(settings)}
                for key, settings in large_settings.items()
            }
            cells.append(to_identity_dict(cell, large_settings) | references)
        identity: dict[str, Any] = {
            "seed": self.seed,
            "cells": cells,
            "methods": [
                to_identity_dict(method) | {"name": method.label} for method in self.methods
            ],
            "baseline": self.baseline,
        }
        if shared_settings:
            excluded_keys = [] if include_paths else ["path"]
            identity["shared"] = [
                to_identity_dict(settings, excluded_keys) for settings in shared_settings
            ]
        return identity

    def has_identity(self, identity: Mapping[str, Any]) -> bool:
        """Return whether `identity` describes this study.

        It is parsed and serialised again, so it may have been stored by an earlier release.
        """
        return self.from_identity(identity, 1).to_identity() == self.to_identity()

    def compute_fingerprint(self) -> str:
        """Return the identity's SHA-256. It names files, so it must not change between releases."""
        identity_json = json.dumps([1, self.to_identity()], sort_keys=True)
        return hashlib.sha256(identity_json.encode()).hexdigest()

    @classmethod
    def from_identity(cls, identity: Mapping[str, Any], replicate_count: int) -> Self:
        """Rebuild a study from `to_identity`, without table contents or user functions."""
        shared_settings = list(identity.get("shared", ()))
        cells = []
        for stored_cell in identity["cells"]:
            shared_indices = {
                key: value["shared"]
                for key, value in stored_cell.items()
                if isinstance(value, dict) and "shared" in value
            }
            defaults = _LEGACY_DEFAULTS if "table" in stored_cell else {}
            large_settings = {key: shared_settings[index] for key, index in shared_indices.items()}
            cell = DataSettings.model_validate(defaults | stored_cell | large_settings)
            cells.append(cell)
            for key, index in shared_indices.items():  # later cells reuse the validated object
                shared_settings[index] = getattr(cell, key)
        methods = tuple(Method.model_validate(method) for method in identity["methods"])
        return cls(identity["seed"], replicate_count, tuple(cells), methods, identity["baseline"])
