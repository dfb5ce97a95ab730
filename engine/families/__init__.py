"""The registry of model families. A family draws, fits, tests and scores one type of response."""

from typing import Literal

from stepaway.engine.families.family import Family
from stepaway.engine.registry import load_components

__all__ = ["FAMILIES", "Family", "FamilyName", "get_default_family"]

_COMPONENTS = load_components(__name__, ["linear", "logistic"], Family)  # type: ignore[type-abstract]
FAMILIES = {family.name: family for family in _COMPONENTS}

# For type checkers. A test compares it with `FAMILIES`.
type FamilyName = Literal["linear", "logistic"]


def get_default_family(is_binary: bool) -> Family:
    """Return the family for a user's response: logistic if `is_binary`, and otherwise linear."""
    return FAMILIES["logistic" if is_binary else "linear"]
