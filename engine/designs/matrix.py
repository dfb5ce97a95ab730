"""The leading candidates have any correlation matrix, and the rest are independent."""

from typing import Any, Self

import numpy as np
from pydantic import Field, PrivateAttr, field_validator, model_validator

from stepaway.engine.designs.design import DataSplit, Design, DesignParameters
from stepaway.engine.numerics.kernel import Floats, kernel
from stepaway.engine.numerics.linalg import add_weighted_rows, assign_values
from stepaway.engine.settings import (
    CachedValue,
    Names,
    SettingError,
    Settings,
    StrictNumber,
    abbreviate_list,
)
from stepaway.engine.shared_data_settings import SharedDataSettings

MAX_MATRIX_SIZE = 2000
_TOLERANCE = 1e-8


class CorrelationMatrix(Settings):
    """A validated correlation matrix.

    The scenario loader reads `file` into `rows`, and any header into `names`.
    """

    rows: tuple[tuple[StrictNumber, ...], ...] = Field(min_length=1, max_length=MAX_MATRIX_SIZE)
    file: str | None = None
    names: Names = ()
    _parameters: CachedValue[DesignParameters] = PrivateAttr(CachedValue())

    @field_validator("rows")
    @classmethod
    def _mirror_lower_triangle(
        cls, rows: tuple[tuple[float, ...], ...]
    ) -> tuple[tuple[float, ...], ...]:
        """Expand a lower triangle, as papers print it, to a symmetric matrix."""
        if any(len(row) != row_number for row_number, row in enumerate(rows, 1)):
            return rows
        return tuple(
            (*row, *(later_row[i] for later_row in rows[i + 1 :])) for i, row in enumerate(rows)
        )

    @model_validator(mode="after")
    def _factorise_matrix(self) -> Self:
        """Validate `rows`, and cache the matrix with its Cholesky factor."""
        if self._parameters.value is None:
            key = "file" if self.file else "rows"
            if error_message := _find_matrix_error(self.rows):
                raise SettingError(key, error_message)
            matrix = np.array(self.rows)
            matrix = (matrix + matrix.T) / 2
            self._parameters = CachedValue(
                DesignParameters(matrix=_compute_cholesky_factor(matrix, key), covariance=matrix)
            )
        return self

    @property
    def parameters(self) -> DesignParameters:
        """The Cholesky factor as `matrix`, and the correlations as `covariance`."""
        assert self._parameters.value is not None
        return self._parameters.value

    def to_document(self) -> dict[str, Any]:
        return {"file": self.file} if self.file else {"rows": self.get_document_value("rows")}

    def __str__(self) -> str:
        if self.file:
            return self.file
        off_diagonal = [f"{value:g}" for i, row in enumerate(self.rows) for value in row[:i]]
        shape = f"{len(self.rows)} × {len(self.rows)}"
        if len(set(off_diagonal)) > 1:
            return abbreviate_list(off_diagonal, shape)
        return f"{shape} of {min(off_diagonal, default=1)}"


def _find_matrix_error(rows: tuple[tuple[float, ...], ...]) -> str:
    """Return a message on the first error in shape, diagonal, range or symmetry; or ""."""
    for row_number, row in enumerate(rows, 1):
        if len(row) != len(rows):
            return f"it must be square, but row {row_number} of {len(rows)} has {len(row)} numbers"
    matrix = np.array(rows)

    def describe_entry(i: int, j: int) -> str:
        return f"row {i + 1}, column {j + 1} is {matrix[i, j]:.10g}"

    for i in np.flatnonzero(abs(matrix.diagonal() - 1) > _TOLERANCE).tolist():
        return (
            f"its diagonal must be 1, but {describe_entry(i, i)}. "
            "Give correlations, not covariances"
        )
    for i, j in np.argwhere(abs(matrix) > 1 + _TOLERANCE):
        return f"a correlation lies between -1 and 1, but {describe_entry(i, j)}"
    for i, j in np.argwhere(abs(matrix - matrix.T) > _TOLERANCE):
        return f"it must be symmetric, but {describe_entry(i, j)} and {describe_entry(j, i)}"
    return ""


def _compute_cholesky_factor(matrix: Floats, key: str) -> Floats:
    """Return the lower triangular L with L Lᵀ = `matrix`, or raise `SettingError` for `key`.

    `matrix` need only be positive semidefinite: a candidate that is a linear combination of the
    earlier ones gets a zero column.
    """
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        residual = matrix[j:, j] - factor[j:, :j] @ factor[j, :j]
        if residual[0] > _TOLERANCE:
            factor[j:, j] = residual / np.sqrt(residual[0])
            continue
        # With no residual variance, the residual covariances must be 0 too.
        invalid_mask = abs(residual) > np.r_[_TOLERANCE, np.full(len(residual) - 1, 2e-4)]
        if invalid_mask.any():
            row_number = j + int(invalid_mask.argmax()) + 1
            min_eigenvalue = np.linalg.eigvalsh(matrix[:row_number, :row_number])[0]
            raise SettingError(
                key,
                f"no variables can have these correlations: row {row_number} contradicts those "
                "above it. The matrix is not positive definite, with an eigenvalue of "
                f"{min_eigenvalue:.3g}",
            )
    return factor


class MatrixSettings(Settings):
    """The matrix design adds this key to `[data]`."""

    matrix: CorrelationMatrix | None = Field(
        None, description="as [[1, 0.6], [0.6, 1]], or a CSV file"
    )


class MatrixDesign(Design):
    """The leading columns are L f, for the Cholesky factor L and independent normal factors f."""

    process = "correlated"
    structure = "matrix"
    implying_key = "matrix"
    data_keys = ("sigma_x", "structure", "matrix")
    extra_settings = (MatrixSettings,)

    def _get_matrix(self, data: SharedDataSettings) -> CorrelationMatrix:
        if (matrix := data.get_extra_settings(MatrixSettings).matrix) is None:
            raise SettingError("matrix", "give its rows, such as [[1, 0.6], [0.6, 1]], or a file")
        return matrix

    def check_settings(self, data: SharedDataSettings) -> None:
        matrix = self._get_matrix(data)
        if len(matrix.rows) > data.candidates:
            raise SettingError(
                "matrix",
                f"it has {len(matrix.rows)} rows, and there are {data.candidates} candidates",
            )
        effect_names = [name.casefold() for name, _ in data.effect.by_name or ()]
        for matrix_index, name in enumerate(matrix.names):
            if name.casefold() not in effect_names:
                continue
            effect_index = effect_names.index(name.casefold())
            if effect_index != matrix_index:
                raise SettingError(
                    "matrix",
                    f'"{name}" is number {matrix_index + 1} in it, and number '
                    f"{effect_index + 1} in effect.by_name. Use one order",
                )

    def build_parameters(self, data: SharedDataSettings) -> DesignParameters:
        return self._get_matrix(data).parameters

    def count_factors(self, data: SharedDataSettings) -> int:
        return len(self._get_matrix(data).rows)

    count_factor_only_columns = count_factors

    @staticmethod
    @kernel
    def transform_column(
        parameters: DesignParameters, split: DataSplit, column_index: int, previous_value: float
    ) -> None:
        if column_index < len(parameters.matrix):
            loadings = parameters.matrix[column_index, : column_index + 1]
            assign_values(split.x[column_index], 0.0)
            add_weighted_rows(split.x[column_index], 1.0, loadings, split.factors)


COMPONENTS = [MatrixDesign()]
