"""Choose and format the ticks of a terminal plot."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

_MAX_DENSE_AXIS_ROWS = 7  # on a longer axis, no two adjacent rows have ticks
_MAX_SHORT_AXIS_ROWS = 13
_TICK_FACTORS = (1, 2, 2.5, 5)
_SHORT_AXIS_TICK_FACTORS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)  # more choice wastes fewer rows


class RowScale(NamedTuple):
    """A linear y axis on which each tick is exactly at the centre of a row."""

    limits: tuple[float, float]  # the values at the bottom and top edges
    ticks: list[float]


def compute_row_scale(low: float, high: float, row_count: int) -> RowScale:
    """Return the finest scale of `row_count` rows that includes `low` and `high`.

    A value shares a row with a tick only if it is within half a row of it. One row has no tick.
    """
    if row_count < 2:
        return RowScale((low, high), [])
    if row_count <= _MAX_DENSE_AXIS_ROWS:
        spacings = range(1, min(row_count // 2, 2) + 1)
    else:
        spacings = range(max(row_count // 8, 2), row_count // 3 + 1)
    row_step, rows_per_tick = min(
        (_find_row_step(low, high, row_count, spacing), spacing) for spacing in spacings
    )
    first_index = round(low / row_step)
    row_indices = range(first_index, first_index + row_count)
    limits = (row_indices.start - 0.5) * row_step, (row_indices.stop - 0.5) * row_step
    return RowScale(limits, [i * row_step for i in row_indices if i % rows_per_tick == 0])


def _find_row_step(low: float, high: float, row_count: int, rows_per_tick: int) -> float:
    """Return the smallest row height, in data units, that fits the span and gives round ticks."""
    factors = _SHORT_AXIS_TICK_FACTORS if row_count <= _MAX_SHORT_AXIS_ROWS else _TICK_FACTORS
    exponents = count(math.floor(math.log10((high - low) / row_count)))
    steps = (factor * 10.0**power / rows_per_tick for power in exponents for factor in factors)
    return next(step for step in steps if round(high / step) - round(low / step) < row_count)


def label_rows(scale: RowScale, row_count: int, values: Sequence[float]) -> dict[float, str]:
    """Return the label of each tick of `scale`, such that none contradicts one of `values`.

    A value in a tick's row replaces its label. Different values in one row leave it unlabelled.
    """
    row_step = (scale.limits[1] - scale.limits[0]) / row_count
    decimal_places = 1 - math.floor(math.log10(row_step) + 1e-9)
    labels = {}
    for tick in scale.ticks:
        row_values = [value for value in values if abs(value - tick) <= row_step / 2]
        texts = {format_tick(round(value, decimal_places)) for value in row_values}
        if len(texts) < 2:
            # The padding keeps the axis in one column as `values` change.
            width = len(format_tick(round(tick, decimal_places) + 10**-decimal_places))
            labels[tick] = (texts.pop() if texts else format_tick(tick)).rjust(
                width if values else 0
            )
    return labels


def compute_ticks(low: float, high: float, max_intervals: int, min_step: float = 0) -> list[float]:
    """Return the multiples in [low, high] of a step of 1, 2 or 5 times a power of ten.

    The step is the smallest that is at least `min_step` and (high - low) / `max_intervals`.
    """
    raw_step = max((high - low) / max(max_intervals, 1), min_step, 1e-300)
    power = 10.0 ** math.floor(math.log10(raw_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= raw_step)
    return [step * i for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def format_tick(value: float) -> str:
    """Return an axis label with all the digits of `value`, apart from floating-point error."""
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return f"{value:z,.12g}"
    mantissa, exponent = f"{value:.11e}".split("e")
    return f"{float(mantissa):.12g}e{int(exponent)}"
