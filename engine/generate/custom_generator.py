"""Draw a replicate by calling a user's Python function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stepaway.engine.errors import StepawayError
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.replicate import ReplicateData
from stepaway.engine.generate.truth import mark_true_terms
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.sampling.streams import Words

# f(generator, row_count, data) returns x, (rows, candidates); y; and the leading true coefficients.
type CustomGenerator = Callable[[np.random.Generator, int, DataSettings], tuple[Any, Any, Any]]


def draw_custom_replicate(
    replicate_data: ReplicateData, key: Words, data: DataSettings, custom_generator: CustomGenerator
) -> None:
    """Fill the splits and the true model of `replicate_data` by calling `custom_generator`.

    One call produces the training, holdout and validation rows, so that they share any parameters
    that the function draws. Raise `StepawayError` if it fails or returns invalid data.
    """
    row_counts = np.array([data.observations, data.holdout, data.validation_row_count])
    total_row_count = int(row_counts.sum())
    try:
        result = custom_generator(np.random.default_rng(key), total_row_count, data)
        x, y, coefficients = _validate_generated_data(result, total_row_count, data)
    except Exception as error:
        raise StepawayError(f"The function that generates the data failed: {error}") from error
    splits = replicate_data.training, replicate_data.holdout, replicate_data.validation
    for split, start in zip(splits, row_counts.cumsum() - row_counts, strict=True):
        row_slice = slice(start, start + len(split.response.y))
        split.x[:] = x[row_slice].T
        split.response.y[:] = y[row_slice]
        split.drawn_mask[:] = 1.0
    true_model = replicate_data.true_model
    true_indices = np.flatnonzero(coefficients)
    true_model.coefficients[:] = 0.0
    true_model.coefficients[true_indices] = coefficients[true_indices]
    true_model.column_indices[: len(true_indices)] = true_indices
    true_model.true_column_count[0] = len(true_indices)
    mark_true_terms(true_model)


def _validate_generated_data(
    result: Any, row_count: int, data: DataSettings
) -> tuple[Floats, Floats, Floats]:
    """Return `result` as the arrays x, y and coefficients, or raise `ValueError`."""
    if not (isinstance(result, tuple | list) and len(result) == 3):
        raise ValueError("it must return x, y and the true coefficients")
    x, y, coefficients = (np.asarray(values, np.float64) for values in result)
    if x.shape != (row_count, data.candidates) or y.shape != (row_count,):
        raise ValueError(
            f"x must be {row_count:,} rows by {data.candidates:,} candidates and y {row_count:,} "
            f"values, but their shapes are {x.shape} and {y.shape}"
        )
    if coefficients.ndim != 1 or len(coefficients) > data.candidates:
        raise ValueError(
            f"the coefficients must be a list of at most {data.candidates:,}, "
            f"but their shape is {coefficients.shape}"
        )
    if not all((abs(values) < 1e50).all() for values in (x, y, coefficients)):
        raise ValueError("every value must be a finite number, below 1e50 in size")
    data.family.check_response(y)
    return x, y, coefficients
