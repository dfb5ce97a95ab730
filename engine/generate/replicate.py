"""Draw one replicate: its true model, and its training, holdout and validation splits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stepaway.engine.designs import DESIGNS, multiply_by_unit_covariance, transform_design_column
from stepaway.engine.designs.design import DataSplit, DesignParameters
from stepaway.engine.families.family import calibrate_response, draw_response
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.truth import (
    EffectParameters,
    TrueModel,
    allocate_true_model,
    build_effect_parameters,
    draw_true_model,
    mark_true_terms,
)
from stepaway.engine.numerics.kernel import Floats, Ints, kernel
from stepaway.engine.numerics.linalg import (
    add_product,
    assign_values,
    dot,
    scale_values,
    sum_values,
)
from stepaway.engine.sampling.streams import (
    RandomStream,
    Words,
    allocate_stream,
    copy_words,
    fill_normal,
    fill_uniform,
    sample_without_replacement,
    select_substream,
)

# A held-out split uses consecutive substreams: for its response, each column, and its factors.
# Those of the validation split follow those of the holdout.
_TRUE_MODEL_SUBSTREAM = 0
_TRAINING_SUBSTREAM = 1
_HOLDOUT_SUBSTREAM = 2

_INDEPENDENT_DESIGN_INDEX = 0  # in `DESIGNS`; its `transform_column` does nothing
NOT_COMBINED = -1
_COMBINED_INDEX_BY_SETTING = {"none": NOT_COMBINED, "first": 0, "second": 1}
MAX_CELLS_SHARING_DESIGN = 10


class GeneratorParameters(NamedTuple):
    """`DataSettings` in the form that kernels take."""

    design_index: int  # in `DESIGNS`
    design_parameters: DesignParameters
    has_sequential_columns: bool
    has_uniform_factors: bool
    row_pool: Ints  # for `sample_without_replacement`; empty if rows are drawn independently
    factor_only_column_count: int
    uses_custom_generator: bool  # `draw_custom_replicate` fills each replicate
    sigma_x: float
    cell_count: int  # cells that share the candidates, and differ only in their response
    # The family's record for each cell, padded to a fixed length so that it has one numba type.
    response_parameters: tuple[Any, ...]
    effects: EffectParameters
    centres_samples: bool
    combined_index: int  # the true column (0 or 1) that becomes the sum of both, or `NOT_COMBINED`


class ReplicateData(NamedTuple):
    """The buffers of one replicate, which each draw overwrites."""

    generator_parameters: GeneratorParameters
    stream: RandomStream
    true_model: TrueModel
    signal_variance: Floats  # (1,) βᵀΣβ
    training: DataSplit
    holdout: DataSplit  # a column holds values only after `ensure_column_drawn`
    validation: DataSplit  # has no rows unless it was requested


def allocate_replicate_data(
    data: DataSettings, has_validation: bool = False, other_cells: Sequence[DataSettings] = ()
) -> ReplicateData:
    """Allocate the buffers for replicates of `data`.

    `other_cells` differ from `data` only in `RESPONSE_KEYS`. `draw_responses` gives `data` the cell
    index 0, and numbers them from 1.
    """
    design = data.design
    column_count = data.column_count
    response_parameters = [data.family.make_draw_parameters(cell) for cell in (data, *other_cells)]
    padding = response_parameters[:1] * (MAX_CELLS_SHARING_DESIGN - len(response_parameters))
    parameters = GeneratorParameters(
        design_index=DESIGNS.index(design),
        design_parameters=design.build_parameters(data),
        has_sequential_columns=design.has_sequential_columns,
        has_uniform_factors=design.has_uniform_factors,
        row_pool=np.arange(design.get_pool_size(data), dtype=np.int64),
        factor_only_column_count=design.count_factor_only_columns(data),
        uses_custom_generator=not design.is_builtin,
        sigma_x=data.sigma_x if data.uses_setting("sigma_x") else 1.0,
        cell_count=len(response_parameters),
        response_parameters=tuple(response_parameters + padding),
        effects=build_effect_parameters(data),
        centres_samples=data.centre,
        combined_index=_COMBINED_INDEX_BY_SETTING[data.combine],
    )

    def allocate_split(row_count: int, substream: int) -> DataSplit:
        return DataSplit(
            x=np.zeros((column_count, row_count)),
            response=data.family.allocate_response(row_count),
            signal=np.zeros(row_count),
            factors=np.zeros((design.count_factors(data), row_count)),
            drawn_mask=np.zeros(column_count),
            substream=substream,
        )

    validation_row_count = data.validation_row_count if has_validation else 0
    return ReplicateData(
        generator_parameters=parameters,
        stream=allocate_stream(),
        true_model=allocate_true_model(data.term_widths),
        signal_variance=np.zeros(1),
        training=allocate_split(data.observations, _TRAINING_SUBSTREAM),
        holdout=allocate_split(data.holdout, _HOLDOUT_SUBSTREAM),
        validation=allocate_split(validation_row_count, _HOLDOUT_SUBSTREAM + column_count + 2),
    )


def draw_replicate(replicate_data: ReplicateData, key: Words) -> None:
    """Draw the candidates and the first cell's responses, for the replicate with `key`."""
    draw_candidates(replicate_data, key)
    draw_responses(replicate_data, 0)


@kernel
def draw_candidates(replicate_data: ReplicateData, key: Words) -> None:
    """Draw the true model, the training and validation columns, and the holdout's true columns.

    A design with sequential columns draws all holdout columns. With a custom generator, do nothing.
    """
    parameters = replicate_data.generator_parameters
    stream = replicate_data.stream
    true_model = replicate_data.true_model
    training = replicate_data.training
    if parameters.uses_custom_generator:
        return
    copy_words(stream.key, key)
    select_substream(stream, _TRUE_MODEL_SUBSTREAM)
    draw_true_model(true_model, parameters.effects, stream.generator)
    _apply_design_covariance(parameters, true_model.coefficients, true_model.signal_covariances)

    select_substream(stream, _TRAINING_SUBSTREAM)
    _draw_factors(replicate_data, training)
    factor_only_value_count = parameters.factor_only_column_count * len(training.response.y)
    flat_x = training.x.reshape(training.x.size)
    fill_normal(flat_x[factor_only_value_count:], stream, parameters.sigma_x)
    if parameters.design_index != _INDEPENDENT_DESIGN_INDEX:
        for column_index in range(len(training.x)):
            transform_design_column(
                parameters.design_index, parameters.design_parameters, training, column_index, 0.0
            )
    assign_values(training.drawn_mask, 1.0)
    _fill_signal(training, true_model)
    replicate_data.signal_variance[0] = dot(true_model.coefficients, true_model.signal_covariances)
    copy_words(stream.saved_state, stream.state)  # each cell's training response continues from it

    _draw_held_out_split(replicate_data, replicate_data.holdout, parameters.has_sequential_columns)
    if len(replicate_data.validation.response.y):
        _draw_held_out_split(replicate_data, replicate_data.validation, True)
        _combine_and_centre_columns(replicate_data, replicate_data.validation)
    _combine_and_centre_columns(replicate_data, replicate_data.holdout)
    _combine_and_centre_columns(replicate_data, training)
    if parameters.combined_index != NOT_COMBINED:  # a·u + b·v = a·(u + v) + (b − a)·v
        sum_index, addend_index = _get_combined_columns(replicate_data)
        true_model.coefficients[addend_index] -= true_model.coefficients[sum_index]
        true_model.signal_covariances[sum_index] += true_model.signal_covariances[addend_index]
    mark_true_terms(true_model)


@kernel
def draw_responses(replicate_data: ReplicateData, cell_index: int) -> None:
    """Draw the response of every split, for one of the cells that share the candidates.

    Call `draw_candidates` first. With a custom generator, do nothing.
    """
    if replicate_data.generator_parameters.uses_custom_generator:
        return
    stream = replicate_data.stream
    response_parameters = replicate_data.generator_parameters.response_parameters[cell_index]
    calibration = calibrate_response(
        response_parameters, replicate_data.training.signal, replicate_data.signal_variance[0]
    )
    copy_words(stream.state, stream.saved_state)
    _draw_split_response(replicate_data, replicate_data.training, response_parameters, calibration)
    for split in (replicate_data.holdout, replicate_data.validation):
        if len(split.response.y):
            select_substream(stream, split.substream)
            _draw_split_response(replicate_data, split, response_parameters, calibration)


@kernel
def _draw_split_response(
    replicate_data: ReplicateData, split: DataSplit, response_parameters: Any, calibration: float
) -> None:
    """Draw `split.response` given its signal. `calibration` is the noise SD or the intercept."""
    assign_values(split.response.y, split.signal)
    draw_response(response_parameters, split.response, calibration, replicate_data.stream.generator)
    if replicate_data.generator_parameters.centres_samples:
        _centre_values(split.response.y)


@kernel
def ensure_column_drawn(replicate_data: ReplicateData, split: DataSplit, column_index: int) -> None:
    """Draw `split.x[column_index]`, unless it has been drawn for this replicate already.

    Each held-out column has its own substream, so only the columns that a model uses are drawn,
    and all methods see the same values.
    """
    if not split.drawn_mask[column_index]:
        _draw_column(replicate_data, split, column_index)
        if replicate_data.generator_parameters.centres_samples:
            _centre_values(split.x[column_index])


@kernel
def multiply_by_covariance(replicate_data: ReplicateData, vector: Floats, out: Floats) -> None:
    """Set `out` to Σ `vector`, where Σ is the columns' covariance after `combine` is applied.

    `vector` is modified temporarily, and restored before returning.
    """
    if replicate_data.generator_parameters.combined_index == NOT_COMBINED:
        _apply_design_covariance(replicate_data.generator_parameters, vector, out)
        return
    sum_index, addend_index = _get_combined_columns(replicate_data)
    saved_value = vector[addend_index]
    vector[addend_index] += vector[sum_index]
    _apply_design_covariance(replicate_data.generator_parameters, vector, out)
    vector[addend_index] = saved_value
    out[sum_index] += out[addend_index]


@kernel
def _apply_design_covariance(parameters: GeneratorParameters, vector: Floats, out: Floats) -> None:
    """Set `out` to Σ `vector`, where Σ is the columns' covariance before `combine` is applied."""
    multiply_by_unit_covariance(parameters.design_index, parameters.design_parameters, vector, out)
    scale_values(out, parameters.sigma_x * parameters.sigma_x)


@kernel
def _draw_factors(replicate_data: ReplicateData, split: DataSplit) -> None:
    """Fill `split.factors` from the current substream."""
    factors = split.factors.reshape(split.factors.size)
    if replicate_data.generator_parameters.has_uniform_factors:
        fill_uniform(factors, replicate_data.stream.generator)
        if len(replicate_data.generator_parameters.row_pool):
            sample_without_replacement(factors, replicate_data.generator_parameters.row_pool)
    else:
        fill_normal(factors, replicate_data.stream, replicate_data.generator_parameters.sigma_x)


@kernel
def _draw_held_out_split(
    replicate_data: ReplicateData, split: DataSplit, draws_all_columns: bool
) -> None:
    """Draw the factors and the true columns (or all columns) of `split`, and compute its signal."""
    true_model = replicate_data.true_model
    column_count = len(split.x)
    assign_values(split.drawn_mask, 0.0)
    if len(split.factors):
        select_substream(replicate_data.stream, split.substream + 1 + column_count)
        _draw_factors(replicate_data, split)
    for i in range(column_count if draws_all_columns else true_model.true_column_count[0]):
        column_index = i if draws_all_columns else true_model.column_indices[i]
        _draw_column(replicate_data, split, column_index)
    _fill_signal(split, true_model)


@kernel
def _draw_column(replicate_data: ReplicateData, split: DataSplit, column_index: int) -> None:
    """Draw one column of a held-out split from its own substream, without centring it."""
    parameters = replicate_data.generator_parameters
    if column_index >= parameters.factor_only_column_count:
        select_substream(replicate_data.stream, split.substream + 1 + column_index)
        fill_normal(split.x[column_index], replicate_data.stream, parameters.sigma_x)
    previous_value = replicate_data.training.x[column_index, -1]
    transform_design_column(
        parameters.design_index, parameters.design_parameters, split, column_index, previous_value
    )
    split.drawn_mask[column_index] = 1.0


@kernel
def _fill_signal(split: DataSplit, true_model: TrueModel) -> None:
    """Set `split.signal` to Xβ."""
    assign_values(split.signal, 0.0)
    for column_index in true_model.column_indices[: true_model.true_column_count[0]]:
        add_product(split.signal, true_model.coefficients[column_index], split.x[column_index])


@kernel
def _get_combined_columns(replicate_data: ReplicateData) -> tuple[int, int]:
    """Return the indices of the first two true columns, starting with the one that is replaced."""
    column_indices = replicate_data.true_model.column_indices
    combined_index = replicate_data.generator_parameters.combined_index
    return column_indices[combined_index], column_indices[1 - combined_index]


@kernel
def _combine_and_centre_columns(replicate_data: ReplicateData, split: DataSplit) -> None:
    """Apply the settings `combine` and `centre` to the drawn columns of `split`."""
    if replicate_data.generator_parameters.combined_index != NOT_COMBINED:
        sum_index, addend_index = _get_combined_columns(replicate_data)
        add_product(split.x[sum_index], 1.0, split.x[addend_index])
    if replicate_data.generator_parameters.centres_samples:
        for column_index in range(len(split.x)):
            if split.drawn_mask[column_index]:
                _centre_values(split.x[column_index])


@kernel
def _centre_values(values: Floats) -> None:
    add_product(values, -1.0, sum_values(values) / len(values))
