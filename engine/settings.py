"""Define the base class and the validated field types of all settings.

Field names are the keys of a scenario file. Their descriptions feed the app's form and the
comments of `stepaway new`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar
from zlib import crc32

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

MAX_ROWS = 1_000_000
MAX_CANDIDATES = 100_000
MAX_VALUES = 200_000_000  # (observations + holdout) × candidates

T = TypeVar("T")


class SettingError(ValueError):
    """A setting is invalid given the others. `key` names it, and is shown before the message."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def _normalise_spelling(value: Any) -> Any:
    """Return a string in lower case with its words joined by hyphens, and other values as is."""
    return "-".join(value.lower().replace("_", " ").split()) if isinstance(value, str) else value


def _reject_booleans(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number, not true or false")
    return value


def wrap_in_list(value: Any) -> Any:
    """Return `value` if it is a list or a tuple, and `[value]` otherwise."""
    return value if isinstance(value, list | tuple) else [value]


def _to_pairs(value: Any) -> Any:
    return list(value.items()) if isinstance(value, Mapping) else value


# Plain aliases: pydantic moves their constraints into the field, where forms and errors read them.
# It leaves those of a `type` statement inside the alias.
Choice = Annotated[T, BeforeValidator(_normalise_spelling)]
StrictInteger = Annotated[int, BeforeValidator(_reject_booleans)]
StrictNumber = Annotated[float, BeforeValidator(_reject_booleans)]
Magnitude = Annotated[StrictNumber, Field(ge=0, le=1e9)]
PositiveNumber = Annotated[StrictNumber, Field(ge=1e-6, le=1e9)]
SignificanceLevel = Annotated[StrictNumber, Field(gt=0, le=1)]
Coefficient = Annotated[StrictNumber, Field(ge=-1e9, le=1e9)]
Name = Annotated[str, Field(min_length=1, max_length=500)]
Names = Annotated[tuple[Name, ...], BeforeValidator(wrap_in_list)]
# A mapping in a scenario, stored as (name, value) pairs because their order is significant.
NamedValues = Annotated[tuple[tuple[Name, T], ...], BeforeValidator(_to_pairs)]


@dataclass(frozen=True)
class CachedValue[T]:
    """A value that a setting has computed or loaded. It is neither compared nor serialised."""

    value: T | None = field(default=None, compare=False, repr=False)


class Settings(BaseModel):
    """An immutable, validated group of scenario keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    mapping_keys: ClassVar[tuple[str, ...]] = ()  # the fields of type `NamedValues`

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self  # it is frozen, and may hold a large table

    def get_document_value(self, key: str) -> Any:
        """Return the value of `key` as in a scenario file: a scalar, a list or a dict."""
        value = getattr(self, key)
        return _to_document_value(dict(value) if value and key in self.mapping_keys else value)

    def to_document(self) -> dict[str, Any]:
        """Return the settings that have an effect, as in a scenario file."""
        return {key: self.get_document_value(key) for key, value in self if value not in (None, ())}

    def get_extra_settings[S: Settings](self, settings_class: type[S]) -> S:
        """Return `self` typed as `settings_class`, one of a component's `extra_settings`."""
        assert isinstance(self, settings_class)
        return self


def _to_document_value(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.to_document()
    if isinstance(value, dict):
        return {key: _to_document_value(item) for key, item in value.items()}
    return list(map(_to_document_value, value)) if isinstance(value, tuple) else value


def abbreviate_list(items: Sequence[str], summary: str) -> str:
    """Return `items` joined by commas or, if that exceeds 48 characters, `summary` and a checksum.

    The checksum keeps the labels of different lists distinct.
    """
    text = ", ".join(items)
    return text if len(text) <= 48 else f"{summary} #{crc32(text.encode()):08x}"


class Effect(Settings):
    """The true coefficients have magnitudes uniform on [`min`, `max`], or are listed explicitly."""

    mapping_keys = ("by_name",)
    min: Magnitude = Field(1.0, description="smallest size of a true coefficient")
    max: Magnitude = Field(2.0, description="largest size of a true coefficient")
    sign: Choice[Literal["random", "positive"]] = Field("random", description="their signs")
    values: tuple[Coefficient, ...] | None = Field(
        None, description="or these, at random positions"
    )
    by_position: tuple[Coefficient, ...] | None = Field(
        None, description="effects of x1, x2…: 3, 1.5, 0, 2"
    )
    by_name: NamedValues[Coefficient] | None = Field(
        None, description="effects by name: dose = 1, age = 0.5"
    )

    @model_validator(mode="after")
    def _check_exclusive_keys(self) -> Self:
        explicit_keys = [key for key in EXPLICIT_EFFECT_KEYS if getattr(self, key) is not None]
        if len(explicit_keys) > 1:
            raise SettingError(explicit_keys[1], f"give either this or {explicit_keys[0]}")
        if self.by_name and len(dict(self.by_name)) < len(self.by_name):
            raise SettingError("by_name", "a name is listed twice")
        return self

    @property
    def explicit_values(self) -> tuple[float, ...] | None:
        """The listed coefficients, or None if they are drawn at random."""
        if self.by_name is not None:
            return tuple(value for _, value in self.by_name)
        return self.values if self.by_position is None else self.by_position

    @property
    def has_fixed_columns(self) -> bool:
        """Whether each candidate has the same coefficient in every replicate."""
        return self.by_position is not None or self.by_name is not None

    def to_document(self) -> dict[str, Any]:
        keys = ("min", "max", "sign") if self.explicit_values is None else EXPLICIT_EFFECT_KEYS
        return {key: self.get_document_value(key) for key in keys if getattr(self, key) is not None}

    def __str__(self) -> str:
        if self.explicit_values is None:
            return f"{'±' if self.sign == 'random' else ''}[{self.min:g}, {self.max:g}]"
        if self.by_name:
            items = [f"{name} {value:g}" for name, value in self.by_name]
        else:
            items = [f"{value:g}" for value in self.explicit_values] or ["0"]
        return abbreviate_list(items, f"{len(items):,} values")


EXPLICIT_EFFECT_KEYS = ("values", "by_position", "by_name")


def merge_settings_classes[S: Settings](
    base_class: type[S], extra_classes: Iterable[type[Settings]]
) -> type[S]:
    """Return a subclass with the fields of `base_class`, followed by those of `extra_classes`."""
    bases = (*reversed(dict.fromkeys(extra_classes)), base_class)
    return type(base_class.__name__, bases, {"__module__": __name__})
