"""Candidates are rows drawn from a real table, without replacement or with it."""

import hashlib
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BeforeValidator, Field, PrivateAttr

from stepaway.engine.designs.design import Candidate, DataSplit, Design, DesignParameters
from stepaway.engine.errors import StepawayError
from stepaway.engine.numerics.kernel import Floats, kernel, primitive
from stepaway.engine.settings import (
    MAX_ROWS,
    CachedValue,
    Choice,
    Names,
    SettingError,
    Settings,
    wrap_in_list,
)
from stepaway.engine.shared_data_settings import SharedDataSettings

WITHOUT_REPLACEMENT = "without-replacement"
WITH_REPLACEMENT = "with-replacement"


class TableMetadata(Settings):
    """Identifies a table's contents. A run file stores this, and none of the values."""

    path: str
    sha256: str  # of the parsed columns, so it does not depend on the file's format
    rows: int
    widths: tuple[tuple[str, int], ...]  # each candidate's name, and how many columns it has


class _TableContents(NamedTuple):
    parameters: DesignParameters  # `matrix` holds the values, (columns, rows)
    candidates: Sequence[Candidate]


class TableSource(Settings):
    """A table's file and its reading options, which are those of an audit.

    The scenario loader reads the file and calls `attach_contents`, which sets `found`.
    """

    file: str
    response: str | None = None
    use: Names = ()
    drop: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    include: Names = ()
    missing: Annotated[tuple[str | int | float, ...], BeforeValidator(wrap_in_list)] = ()
    family: str | None = None
    event: str | int | float | None = None
    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    found: TableMetadata | None = None
    _contents: CachedValue[_TableContents] = PrivateAttr(CachedValue())

    def attach_contents(self, path: str, x: Floats, candidates: Sequence[Candidate]) -> Self:
        """Return a copy that holds the values `x`, (columns, rows), read from `path`."""
        digest = hashlib.sha256(json.dumps(candidates).encode())
        digest.update(np.ascontiguousarray(x, "<f8").data)
        row_count = x.shape[1]
        metadata = TableMetadata(
            path=path,
            sha256=digest.hexdigest(),
            rows=row_count,
            widths=tuple((candidate.name, len(candidate.labels)) for candidate in candidates),
        )
        centred_x = x - x.mean(axis=1, keepdims=True)
        covariance = centred_x @ centred_x.T / row_count
        loaded_source = self.model_copy(update={"found": metadata})
        loaded_source._contents = CachedValue(
            _TableContents(DesignParameters(matrix=x, covariance=covariance), candidates)
        )
        return loaded_source

    @property
    def contents(self) -> _TableContents | None:
        """The table's values; None in a study from a run file, until the table is read again."""
        return self._contents.value

    def to_document(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_document().items() if key != "found"}

    def __str__(self) -> str:
        column_filters = [
            f"{key} {','.join(names)}"
            for key, names in self.to_document().items()
            if key in ("use", "drop")
        ]
        return " ".join([self.file, *column_filters])


class TableSettings(Settings):
    """The table design adds these keys to `[data]`."""

    table: TableSource | None = Field(None, description="a file whose rows are the candidates")
    sampling: Choice[Literal["without-replacement", "with-replacement"]] | None = Field(
        None, description="how each sample's rows are drawn from the table"
    )


def _resample_values(out: Floats, values: Floats, uniforms: Floats) -> None:
    for i in range(len(out)):
        out[i] = values[np.uint64(np.int64(uniforms[i] * len(values)))]


@primitive(_resample_values)
def resample_values(out: Floats, values: Floats, uniforms: Floats) -> None:
    """Set `out[i]` to `values[floor(uniforms[i] * len(values))]`, for `uniforms` on [0, 1)."""
    out[:] = values[(uniforms * len(values)).astype(np.int64)]


class TableDesign(Design):
    """One uniform factor selects the table row from which all of a sample row's values come."""

    process = "table"
    implying_key = "table"
    has_uniform_factors = True
    data_keys = ("table", "sampling")
    extra_settings = (TableSettings,)

    def _get_metadata_and_contents(
        self, data: SharedDataSettings
    ) -> tuple[TableMetadata, _TableContents | None]:
        table = data.get_extra_settings(TableSettings).table
        if table is None or table.found is None:
            raise SettingError("table", 'name the file, as in { file = "mine.csv" }')
        return table.found, table.contents

    def get_response_name(self, data: SharedDataSettings) -> str:
        table = data.get_extra_settings(TableSettings).table
        metadata, _ = self._get_metadata_and_contents(data)
        if table and table.response:
            return table.response
        candidate_names = {name for name, _ in metadata.widths}
        return next(name for name in ("y", "y_", "y__") if name not in candidate_names)

    def is_loaded(self, data: SharedDataSettings) -> bool:
        _, contents = self._get_metadata_and_contents(data)
        return contents is not None

    def get_defaults(self, data: SharedDataSettings) -> dict[str, Any]:
        metadata, _ = self._get_metadata_and_contents(data)
        too_few_rows = "observations" in data.model_fields_set and data.observations > metadata.rows
        return {
            "observations": min(metadata.rows, MAX_ROWS),
            "candidates": len(metadata.widths),
            "sampling": WITH_REPLACEMENT if too_few_rows else WITHOUT_REPLACEMENT,
        }

    def get_pool_size(self, data: SharedDataSettings) -> int:
        if data.get_extra_settings(TableSettings).sampling == WITH_REPLACEMENT:
            return 0
        metadata, _ = self._get_metadata_and_contents(data)
        return metadata.rows

    def check_settings(self, data: SharedDataSettings) -> None:
        metadata, _ = self._get_metadata_and_contents(data)
        if len(metadata.widths) != data.candidates:
            raise SettingError(
                "candidates",
                f"the table has {len(metadata.widths):,}. Leave this out, and choose with "
                "table.use or drop",
            )
        if data.combine != "none":
            raise SettingError("combine", f'it must be "none" with a table, got "{data.combine}"')
        if 0 < (row_count := self.get_pool_size(data)) < data.observations:
            raise SettingError(
                "sampling",
                f"observations = {data.observations:,} cannot be drawn without replacement from "
                f'the table\'s {row_count:,} rows. Lower it, or give "{WITH_REPLACEMENT}"',
            )

    def get_candidates(self, data: SharedDataSettings) -> Sequence[Candidate]:
        """Return the table's candidates, with placeholder levels if the table is not loaded."""
        metadata, contents = self._get_metadata_and_contents(data)
        if contents:
            return contents.candidates
        return [
            Candidate(name, tuple(f"level {i + 1}" for i in range(width + 1)) if width > 1 else ())
            for name, width in metadata.widths
        ]

    def build_parameters(self, data: SharedDataSettings) -> DesignParameters:
        metadata, contents = self._get_metadata_and_contents(data)
        if contents is None:
            raise StepawayError(f"{metadata.path} has not been read.")
        return contents.parameters

    def count_factors(self, data: SharedDataSettings) -> int:
        return 1

    def count_factor_only_columns(self, data: SharedDataSettings) -> int:
        return sum(len(candidate.labels) for candidate in self.get_candidates(data) or ())

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        resample_values(split.x[column_index], parameters.matrix[column_index], split.factors[0])


COMPONENTS = [TableDesign()]
