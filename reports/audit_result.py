"""Define the result of an audit."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepaway.datasets.row_structure import StructuredTable
from stepaway.engine.audit.checks import Checks
from stepaway.engine.audit.coefficient_table import CoefficientTable
from stepaway.engine.trace.frames import Trace


@dataclass(frozen=True)
class AuditResult:
    """Holds the selection on a user's table, its naive coefficient table and the checks."""

    table: StructuredTable
    trace: Trace
    leak_terms: Sequence[int]  # indices of the terms that are the response in another form
    coefficient_table: CoefficientTable | None  # None if there is no model, or it has no tests
    checks: Checks | None  # None if no checks were requested
