"""Format numbers, lists, settings and methods for display."""

import math
from collections.abc import Sequence
from typing import Any

from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.methods import Method
from stepaway.engine.progress import Progress
from stepaway.engine.search.criteria import CRITERION_NAMES

MISSING_TEXT = "–"
# Each entry holds the exclusive upper limit in seconds, the seconds per unit and the unit.
_DURATION_UNITS = ((90, 1, "s"), (5400, 60, "min"), (172_800, 3600, "h"))


def format_number(value: float | None, digits: int = 3) -> str:
    """Return `value` to `digits` significant digits, or `MISSING_TEXT` if None or not finite.

    Magnitudes in [1e-3, 1e7) have no exponent, and keep all their integer digits.
    """
    if value is None or not math.isfinite(value):
        return MISSING_TEXT
    if value == 0:
        return "0"
    if not 1e-3 <= abs(value) < 1e7:
        return _shorten_exponent(f"{value:.{digits - 1}e}")
    exponent = math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(digits - 1 - exponent, 0)}f}"


def format_fixed(value: float | None, decimal_places: int = 2) -> str:
    """Return `value` to `decimal_places`; magnitudes from 1e4 go through `format_number`."""
    if value is None or not math.isfinite(value):
        return MISSING_TEXT
    return f"{value:z.{decimal_places}f}" if abs(value) < 1e4 else format_number(value, 2)


def format_percent(proportion: float) -> str:
    """Return `proportion` as a percentage. No value in (0, 1) is rounded to 0% or 100%."""
    if 0 < proportion < 0.0005:
        return "<0.1%"
    if 0.9995 <= proportion < 1:
        return ">99.9%"
    decimal_places = 1 if 0 < proportion < 0.0995 or 0.995 <= proportion < 1 else 0
    return f"{proportion:.{decimal_places}%}"


def format_p_value(p_value: float, threshold: float = 0.05) -> str:
    """Return `p_value` with enough decimals to show on which side of `threshold` it lies."""
    if math.isnan(p_value):
        return MISSING_TEXT
    decimal_places = max(3, 1 - math.floor(math.log10(threshold)))
    resolution = 10**-decimal_places
    if p_value < resolution:
        return (
            f"<{resolution:.{decimal_places}f}" if decimal_places < 6 else f"<1e-{decimal_places}"
        )
    while decimal_places < 6 and round(p_value, decimal_places) == threshold != p_value:
        decimal_places += 1
    return f"{p_value:.{decimal_places}f}"


def format_p_phrase(p_value: float, threshold: float = 0.05) -> str:
    """Return a phrase such as "p = 0.012" or "p < 0.001", rounded as by `format_p_value`."""
    text = format_p_value(p_value, threshold)
    return f"p < {text[1:]}" if text[0] == "<" else f"p = {text}"


def format_estimate(
    estimate: Estimate, is_proportion: bool = False, includes_error: bool = True
) -> str:
    """Return `estimate` rounded to the first digit of its Monte Carlo standard error.

    A proportion is shown as a percentage. If `includes_error` is true, "± standard error" follows,
    unless the standard error is negligible.
    """
    if estimate.value is None:
        return MISSING_TEXT
    scale = 100 if is_proportion else 1
    unit = "%" if is_proportion else ""
    value = estimate.value * scale
    mcse = (estimate.mcse or 0) * scale
    if estimate.mcse is None and estimate.replicates == 1 and includes_error:
        return f"{format_number(value)}{unit} ± ?"
    if mcse <= 1e-12 * abs(value):
        value_text = f"{value:,.0f}" if value % 1 == 0 and value < 1e9 else format_number(value, 5)
        return value_text + unit
    decimal_places = -math.floor(math.log10(float(f"{mcse:.0e}")))
    mcse_text = _shorten_exponent(f"{mcse:.0e}")
    if abs(value) >= 1e6 or (decimal_places > 5 and abs(value) < 1e-3):
        digits = min(max(math.floor(math.log10(abs(value) or mcse)) + decimal_places, 0), 6)
        value_text = _shorten_exponent(f"{value:.{digits}e}")
    else:
        value_text = f"{value:z,.{min(max(decimal_places, 0), 5)}f}"
        if decimal_places <= 5:
            mcse_text = f"{mcse:,.{max(decimal_places, 0)}f}"
    return f"{value_text}{unit} ± {mcse_text}" if includes_error else value_text + unit


def format_duration(seconds: float | None) -> str:
    """Return `seconds` as a whole number, at least 1, of seconds, minutes, hours or days.

    None gives `MISSING_TEXT`.
    """
    if seconds is None:
        return MISSING_TEXT
    for limit, seconds_per_unit, unit in _DURATION_UNITS:
        if seconds < limit:
            return f"{max(seconds / seconds_per_unit, 1):.0f} {unit}"
    return f"{seconds / 86_400:,.0f} days"


def format_progress(progress: Progress) -> str:
    """Return the completed count, the rate and the time remaining, or the compilation status."""
    if progress.is_compiling:
        if seconds := progress.compile_seconds_remaining:
            return f"(the engine is compiling, about {format_duration(seconds)} left)"
        return "(the engine is compiling)"
    text = f"{progress.completed_count:,} of {progress.total_count:,}"
    if progress.wait_message:
        return f"{text} (held up)"
    if progress.rate and progress.completed_count < progress.total_count:
        remaining = format_duration(progress.seconds_remaining)
        text += f", {format_number(progress.rate)}/s, {remaining} left"
    return text


def capitalise_first(text: str) -> str:
    """Return `text` with its first character in upper case, and the others unchanged."""
    return text[:1].upper() + text[1:]


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return a phrase such as "1 row" or "2,000 rows". `plural` defaults to `noun` + "s"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_list(names: Sequence[str], max_items: int = 4) -> str:
    """Return `names` as "a, b and c". Beyond `max_items`, the last item is "N more"."""
    if len(names) > max_items:
        names = [*names[: max_items - 1], f"{len(names) - max_items + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_setting(value: Any) -> str:
    """Return a setting's value for display, such as "true", "1,000" or "0.05"."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe_cell(data: DataSettings, axes: Sequence[str]) -> str:
    """Return the cell's values on the grid `axes` that affect it, such as "candidates 100"."""
    used_axes = filter(data.uses_setting, axes)
    return ", ".join(f"{axis} {format_setting(getattr(data, axis))}" for axis in used_axes)


def describe_method(method: Method) -> str:
    """Return a phrase that names `method` and every setting of it that has an effect."""
    name = method.direction or method.procedure
    if method.adds_terms and method.starts_from_full:
        name += " from full"
    if not name.startswith(method.procedure):
        name = f"{method.procedure}, {name}"
    parts = [name + method.kind.describe_settings(method)]
    if method.tuning_criterion:
        parts[0] += f" by {get_tuning_name(method)}"
        if method.rule == "one-se":
            parts.append("within one standard error")
    elif method.has_criterion and method.has_fixed_size:
        parts[0] += f" to {format_count(method.size, 'term')}"
    elif method.has_criterion and not method.uses_p_values:
        parts[0] += f" by {get_criterion_name(method)}"
    else:
        if method.adds_terms:
            correction = "Šidák " if method.uses_sidak else ""
            parts.append(f"in at {correction}p < {method.enter:g}")
        if method.removes_terms:
            parts.append(f"out at p > {method.remove:g}")
        if method.test == "likelihood-ratio":
            parts.append("by likelihood ratio")
    if method.confirms_entries:
        parts.append(f"confirmed at p < {method.confirm}")
    if method.limits_nuisance:
        parts.append(f"{format_count(method.nuisance or 0, 'nuisance candidate')} on offer")
    if method.keep:
        parts.append(f"keeping {format_list(method.keep)}")
    text = ", ".join(parts)
    if not method.screen:
        return text
    scope = " in the full model" if method.screen_in == "full" else ""
    return f"screen at p < {method.screen:g}{scope}, then {text}"


def get_tuning_name(method: Method, include_fold_count: bool = True) -> str:
    """Return "validation" or "cross-validation", the latter optionally prefixed as "10-fold"."""
    if method.tuning_criterion != "cv":
        return "validation"
    return f"{method.folds}-fold cross-validation" if include_fold_count else "cross-validation"


def get_criterion_name(method: Method) -> str:
    """Return the display name of the method's criterion, such as "AIC"."""
    return CRITERION_NAMES[method.criterion]


def _shorten_exponent(text: str) -> str:
    """Remove the exponent's plus sign and leading zeros: "1e+07" becomes "1e7"."""
    mantissa, exponent = text.split("e")
    return f"{mantissa}e{int(exponent)}"
