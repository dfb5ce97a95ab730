"""Run a selection on the user's table, and check it by resampling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from pydantic import Field

from stepaway.api.printable import Printable
from stepaway.api.selection import Selection, print_notes
from stepaway.datasets.files import read_table_file
from stepaway.datasets.frames import read_frame
from stepaway.datasets.options import TableOptions
from stepaway.datasets.row_structure import StructuredTable, prepare_structured_table
from stepaway.engine.audit.checks import Checks, run_checks
from stepaway.engine.audit.coefficient_table import CoefficientTable, build_coefficient_table
from stepaway.engine.audit.leaks import find_leaks
from stepaway.engine.errors import InputError
from stepaway.engine.jit.compiler import make_compile_notifier
from stepaway.engine.machine import estimate_selection_bytes, require_memory
from stepaway.engine.methods import Method
from stepaway.engine.progress import Progress
from stepaway.engine.settings import Settings, StrictInteger
from stepaway.engine.trace.tracer import trace_selection
from stepaway.reports.audit_result import AuditResult
from stepaway.reports.document import Report
from stepaway.reports.narration.audit_summary import summarise_audit
from stepaway.reports.tables.audit import build_audit_report, build_term_records
from stepaway.scenarios.building import build_table_method, list_table_method_notes
from stepaway.scenarios.validation import validate_settings
lazy from stepaway.engine.families import FamilyName
lazy from stepaway.scenarios.keys import MethodKeys


class _ResamplingSettings(Settings):
    resamples: StrictInteger = Field(ge=0, le=100_000)
    seed: StrictInteger = Field(ge=0)
    workers: StrictInteger | None = Field(ge=1)


@dataclass(frozen=True, repr=False)
class Audit(Printable):
    """Holds a selection on a table and the checks of it. `audit` returns one."""

    result: AuditResult

    @property
    def selection(self) -> Selection:
        """The selection on all the rows."""
        return Selection(self.result.trace, table=self.result.table)

    @property
    def coefficient_table(self) -> CoefficientTable | None:
        """The naive regression table; None if the method has no tests or the fit failed."""
        return self.result.coefficient_table

    @property
    def checks(self) -> Checks | None:
        """The results of the four checks; None if `resamples` was 0."""
        return self.result.checks

    @property
    def summary(self) -> list[str]:
        """The conclusions of the report, as sentences."""
        return summarise_audit(self.result)

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each candidate, with its estimate, tests and resampling results."""
        return pd.DataFrame(build_term_records(self.result.trace, self.checks))

    def build_report(self) -> Report:
        return build_audit_report(self.result)


def audit(
    table: pd.DataFrame | str | Path,
    response: str,
    *,
    keep: Sequence[str] = (),
    drop: Sequence[str] = (),
    use: Sequence[str] = (),
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    include: Sequence[str] = (),
    missing: Sequence[str | float] = (),
    family: FamilyName | None = None,
    event: str | None = None,
    time: str | None = None,
    group: str | None = None,
    method: MethodKeys | None = None,
    resamples: int = 500,
    seed: int = 2018,
    workers: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Audit:
    """Select among the columns of a DataFrame or a file, and check the result by resampling.

    `response` names the response column, and `method` holds the keys of `[[method]]`. Each of the
    four checks uses `resamples` resamples; 0 skips them. The other keywords are the options of
    `stepaway audit`, and docs/reference.md describes them.
    """
    options = TableOptions(
        response,
        keep=keep,
        drop=drop,
        use=use,
        categorical=categorical,
        numeric=numeric,
        include=include,
        missing=missing,
        family=family,
        event=event,
        time=time,
        group=group,
        sheet=sheet,
        decimal=decimal,
        encoding=encoding,
    )
    structured_table = load_table(table, options)
    table_method = build_table_method(method or {}, structured_table.dataset)
    notify_compiling = make_compile_notifier()
    print_notes(list_table_method_notes(table_method, structured_table.dataset))

    def on_progress(progress: Progress) -> bool:
        return notify_compiling() if progress.is_compiling else True

    return audit_table(structured_table, table_method, resamples, seed, workers, on_progress)


def load_table(table: pd.DataFrame | str | Path, options: TableOptions) -> StructuredTable:
    """Read and prepare a DataFrame or a file, and check that a selection on it fits in memory."""
    if isinstance(table, pd.DataFrame):
        raw_table = read_frame(table)
    elif isinstance(table, str | Path):
        raw_table = read_table_file(Path(table), options)
    else:
        raise InputError(
            f"table must be a DataFrame or the path of a file, got {type(table).__name__}."
        )
    structured_table = prepare_structured_table(raw_table, options)
    dataset = structured_table.dataset
    require_memory(estimate_selection_bytes(len(dataset.y), len(dataset.x), dataset.family))
    return structured_table


def audit_table(
    table: StructuredTable,
    method: Method,
    resample_count: int,
    seed: int,
    worker_count: int | None,
    on_progress: Callable[[Progress], bool],
) -> Audit:
    """Run `method` on a prepared table, and then the checks unless `resample_count` is 0.

    The checks are withheld if a candidate leaks the response or no model could be fitted. If
    `on_progress` returns False, `AuditCancelledError` is raised.
    """
    settings = validate_settings(
        _ResamplingSettings, {"resamples": resample_count, "seed": seed, "workers": worker_count}
    )
    trace = trace_selection(table.dataset, method)
    leak_terms = find_leaks(table.dataset, table.parsed_table.get_names("include"))
    if not settings.resamples:
        checks = None
    elif leak_terms:
        checks = Checks.make_withheld(
            settings.resamples, "a candidate is the response in another form"
        )
    elif trace.has_failed:
        checks = Checks.make_withheld(settings.resamples, "there is no model to check")
    else:
        checks = run_checks(
            trace,
            table.structure,
            table.suspected_structure,
            settings.resamples,
            settings.seed,
            settings.workers,
            on_progress,
        )
    coefficient_table = None
    if method.kind.has_tests and not trace.has_failed:
        coefficient_table = build_coefficient_table(trace)
    return Audit(AuditResult(table, trace, leak_terms, coefficient_table, checks))
