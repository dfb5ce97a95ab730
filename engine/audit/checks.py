"""Run the audit's four checks: decoys, permutation test, stability and cross-validation."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, Self

from stepaway.engine.audit.cross_validation import CrossValidationResult, run_cross_validation
from stepaway.engine.audit.decoys import DecoyResult, run_decoy_check
from stepaway.engine.audit.permutation_test import PermutationTestResult, run_permutation_test
from stepaway.engine.audit.resampler import (
    AuditCancelledError,
    CheckNotApplicableError,
    Resampler,
    ResamplingWorkspace,
)
from stepaway.engine.audit.stability import StabilityResult, run_stability_check
from stepaway.engine.jit.builds import Build
from stepaway.engine.jit.compiler import ensure_compiled, get_entry_point, is_compiled
from stepaway.engine.progress import Progress
from stepaway.engine.sampling.row_structure import RowStructure
from stepaway.engine.trace.dataset import Dataset
from stepaway.engine.trace.frames import Trace

type _Check = Callable[[Dataset, Resampler], Any]

_COMPILE_THRESHOLD_SECONDS = 3.0  # compile if the interpreted checks would take longer than this
_PROGRESS_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class AlternativeChecks:
    """Holds the permutation test and the cross-validation under a suspected row structure."""

    structure: RowStructure
    withheld: Mapping[str, str]  # as in `Checks`
    shuffles: PermutationTestResult = field(default_factory=PermutationTestResult)
    error: CrossValidationResult | None = None


@dataclass(frozen=True)
class Checks:
    """Holds the results of the four checks. The field names are keys of the JSON output.

    A check that could not be made is None, except for `shuffles`, whose p-value is then None.
    """

    resamples: int  # requested for each check
    withheld: Mapping[str, str]  # the reason for each check that could not be made, by field name
    decoys: DecoyResult | None = None
    shuffles: PermutationTestResult = field(default_factory=PermutationTestResult)
    stability: StabilityResult | None = None
    error: CrossValidationResult | None = None
    alternative: AlternativeChecks | None = None  # None unless dependent rows are suspected

    @classmethod
    def make_withheld(cls, resample_count: int, reason: str) -> Self:
        """Return a result in which all four checks are withheld for `reason`."""
        withheld = dict.fromkeys(("decoys", "shuffles", "stability", "error"), reason)
        return cls(resample_count, withheld)


def run_checks(
    trace: Trace,
    structure: RowStructure,
    suspected_structure: RowStructure | None,
    resample_count: int,
    seed: int,
    worker_count: int | None,
    on_progress: Callable[[Progress], bool],
) -> Checks:
    """Run all four checks of `trace` under `structure`.

    The permutation test and the cross-validation are repeated under any `suspected_structure`.
    `on_progress` may be called from any thread. If it returns False, `AuditCancelledError` is
    raised.
    """
    dataset = trace.dataset
    total_count = (5 if suspected_structure else 4) * resample_count
    build = Build(dataset.family.name, "audit")
    uses_compiled_code = (
        is_compiled(build)
        or _estimate_interpreted_seconds(trace, resample_count) > _COMPILE_THRESHOLD_SECONDS
    )
    if uses_compiled_code:
        if not ensure_compiled(
            [build], lambda: on_progress(Progress(0, total_count, is_compiling=True))
        ):
            raise AuditCancelledError
        get_entry_point(build)  # loading takes seconds, which would bias the measured rate
    resample_counter = count(1)
    start_time = time.monotonic()
    last_report_seconds = 0.0

    def record_resample() -> bool:
        nonlocal last_report_seconds
        completed_count = min(next(resample_counter), total_count)
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds < last_report_seconds + _PROGRESS_INTERVAL_SECONDS:
            return True
        last_report_seconds = elapsed_seconds
        rate = completed_count / elapsed_seconds
        return on_progress(Progress(completed_count, total_count, rate))

    resampler = Resampler(
        trace.method,
        structure,
        resample_count,
        seed,
        uses_compiled_code,
        worker_count,
        record_resample,
    )
    checks: dict[str, _Check] = {
        "decoys": run_decoy_check,
        "shuffles": run_permutation_test,
        "stability": partial(run_stability_check, selected_terms=trace.final_state.term_indices),
        "error": run_cross_validation,
    }
    results, withheld = _run_applicable_checks(checks, dataset, resampler)
    primary = Checks(resample_count, withheld, **results)
    if suspected_structure is None:
        return primary
    checks = {name: checks[name] for name in ("shuffles", "error")}
    results, withheld = _run_applicable_checks(
        checks, dataset, replace(resampler, structure=suspected_structure)
    )
    return _combine_checks(primary, AlternativeChecks(suspected_structure, withheld, **results))


def _run_applicable_checks(
    checks: Mapping[str, _Check], dataset: Dataset, resampler: Resampler
) -> tuple[dict[str, Any], dict[str, str]]:
    """Return, by name, the result of each applicable check and the reason for each other."""
    results = {}
    withheld = {}
    for name, check in checks.items():
        try:
            results[name] = check(dataset, resampler)
        except CheckNotApplicableError as error:
            withheld[name] = str(error)
    return results, withheld


def _combine_checks(primary: Checks, alternative: AlternativeChecks) -> Checks:
    """Return `primary` with `alternative` attached, and with the larger of their two p-values.

    The larger p-value is valid under either structure. If one is missing, the result has none.
    """
    primary_p_value = primary.shuffles.p_value
    alternative_p_value = alternative.shuffles.p_value
    withheld = dict(primary.withheld)
    if primary_p_value is None:
        p_value = None
    elif alternative_p_value is None:
        p_value = None
        withheld["shuffles"] = alternative.withheld["shuffles"]
    else:
        p_value = max(primary_p_value, alternative_p_value)
    shuffles = replace(primary.shuffles, p_value=p_value)
    return replace(primary, withheld=withheld, shuffles=shuffles, alternative=alternative)


def _estimate_interpreted_seconds(trace: Trace, resample_count: int) -> float:
    """Estimate how long the checks would take without compiling, by timing one selection.

    The four checks count as five, since decoys double the columns. The lasso that cross-validation
    runs for comparison takes about 0.1 s for each fold.
    """
    start_time = time.perf_counter()
    ResamplingWorkspace(trace.dataset, trace.method, is_compiled=False).run_selection()
    return 5 * resample_count * (time.perf_counter() - start_time) + 0.1 * min(resample_count, 50)
