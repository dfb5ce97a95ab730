"""Draw one replicate's true coefficients."""

import math
from typing import NamedTuple

import numpy as np

from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import assign_values


class EffectParameters(NamedTuple):
    """`Effect` in the form that kernels take."""

    random_term_count: int  # true terms to choose at random
    min_magnitude: float
    max_magnitude: float
    has_random_sign: bool
    values: Floats  # the listed coefficients; empty if they are drawn
    column_indices: Ints  # the column of each of `values`; empty if the terms are random


class TrueModel(NamedTuple):
    """A replicate's true coefficients β. A term is identified by the index of its first column."""

    true_column_count: Ints  # (1,) how many of `column_indices` are in use
    column_indices: Ints  # (columns,) the columns that were assigned a coefficient, possibly 0
    coefficients: Floats  # (columns,)
    is_true: Floats  # (columns,) 1 at each term that has a nonzero coefficient
    signal_covariances: Floats  # (columns,) Σβ, each column's covariance with the signal
    term_indices: Ints  # (columns,) the first column of each column's term


def build_effect_parameters(data: DataSettings) -> EffectParameters:
    """Convert `data.effect` for kernels. Zero coefficients of fixed columns are dropped."""
    effect = data.effect
    column_indices = np.array(data.find_effect_columns(), np.int64)
    values = np.array(effect.explicit_values or (), np.float64)
    if effect.has_fixed_columns:
        random_term_count = 0
        column_indices = column_indices[values != 0]
        values = values[values != 0]
    elif effect.explicit_values is None:
        random_term_count = data.true_variables
    else:
        random_term_count = len(values)
    return EffectParameters(
        random_term_count, effect.min, effect.max, effect.sign == "random", values, column_indices
    )


def allocate_true_model(term_widths: Ints) -> TrueModel:
    """Return a model with all coefficients 0, for terms with `term_widths` columns."""
    column_count = int(term_widths.sum())
    return TrueModel(
        true_column_count=np.zeros(1, np.int64),
        column_indices=np.zeros(column_count, np.int64),
        coefficients=np.zeros(column_count),
        is_true=np.zeros(column_count),
        signal_covariances=np.zeros(column_count),
        term_indices=np.repeat(term_widths.cumsum() - term_widths, term_widths),
    )


@kernel
def draw_true_model(
    true_model: TrueModel, effects: EffectParameters, generator: np.random.Generator
) -> None:
    """Set the fixed coefficients, then choose random terms without replacement and set theirs.

    `true_model.is_true` is used as scratch space, so call `mark_true_terms` afterwards.
    """
    column_count = len(true_model.is_true)
    selected_mask = true_model.is_true
    assign_values(selected_mask, 0.0)
    assign_values(true_model.coefficients, 0.0)
    true_model.true_column_count[0] = 0
    for i in range(len(effects.column_indices)):
        _set_true_coefficient(true_model, effects.column_indices[i], effects.values[i])
    for i in range(effects.random_term_count):
        term_index = int(generator.random() * column_count)
        while selected_mask[term_index] or true_model.term_indices[term_index] != term_index:
            term_index = int(generator.random() * column_count)
        selected_mask[term_index] = 1.0
        column_index = term_index
        while column_index < column_count and true_model.term_indices[column_index] == term_index:
            # Both draws are always made, so later draws do not depend on the effect's settings.
            coefficient = (
                effects.min_magnitude
                + (effects.max_magnitude - effects.min_magnitude) * generator.random()
            )
            sign_draw = generator.random() - 0.5
            if len(effects.values):
                coefficient = effects.values[i]
            elif effects.has_random_sign:
                coefficient = math.copysign(coefficient, sign_draw)
            _set_true_coefficient(true_model, column_index, coefficient)
            column_index += 1


@kernel
def _set_true_coefficient(true_model: TrueModel, column_index: int, coefficient: float) -> None:
    true_model.column_indices[true_model.true_column_count[0]] = column_index
    true_model.coefficients[column_index] = coefficient
    true_model.true_column_count[0] += 1


@kernel
def mark_true_terms(true_model: TrueModel) -> None:
    """Recompute `true_model.is_true` from the coefficients."""
    assign_values(true_model.is_true, 0.0)
    for column_index in true_model.column_indices[: true_model.true_column_count[0]]:
        if true_model.coefficients[column_index]:
            true_model.is_true[true_model.term_indices[column_index]] = 1.0
