"""Draw each student's data set: shuffled, renamed, rounded, and with a search that succeeds."""

import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np

from stepaway.engine.errors import InputError
from stepaway.engine.fitting.response import Response
from stepaway.engine.generate.data_settings import DataSettings
from stepaway.engine.generate.replicate import NOT_COMBINED, multiply_by_covariance
from stepaway.engine.methods import Method
from stepaway.engine.numerics.kernel import Floats, Ints
from stepaway.engine.trace.dataset import Dataset, generate_dataset
from stepaway.engine.trace.frames import Trace
from stepaway.engine.trace.tracer import trace_selection
from stepaway.reports.tables.data import choose_decimal_places
from stepaway.teaching.homework.normalization import normalize_name
from stepaway.teaching.homework.roster import MAX_STUDENTS
from stepaway.teaching.themes import get_theme_response_name, sample_theme_names

MAX_ATTEMPTS = 40  # replicates for one student
PILOT_REPLICATES = 40  # from which the scenario's failure rate is estimated
_MIN_VARIANCE_RATIO = 1e-8


class StudentData(NamedTuple):
    """One student's data set, and its relation to the generated replicate."""

    dataset: Dataset  # exactly the names and values of the student's file
    replicate_index: int
    source_dataset: Dataset  # as generated, with its holdout
    source_columns: Ints  # for each column of `dataset`, its index in `source_dataset`
    divisors: Floats  # for each column of `dataset`, what the source column was divided by

    def get_holdout(self, column_indices: Ints) -> tuple[Floats, Floats]:
        """Return holdout x for `column_indices` of `dataset`, in the file's units, and y."""
        x, y = self.source_dataset.get_holdout()
        return x[self.source_columns[column_indices]] / self.divisors[column_indices, None], y

    def build_holdout_dataset(self) -> Dataset:
        """Return the holdout rows with the names, units and rounding of `dataset`."""
        x, y = self.get_holdout(np.arange(len(self.source_columns)))
        x = np.array([values.round(choose_decimal_places(values)) for values in x])
        return replace(self.dataset, x=x, response=Response(y.round(choose_decimal_places(y))))


@dataclass(frozen=True)
class StudentDataGenerator:
    """Draws students' data sets for one cell. `theme` is a theme's name, or "none"."""

    data_settings: DataSettings
    method: Method
    theme: str
    seed: int

    def draw_replicate(self, replicate_index: int) -> StudentData:
        """Return a replicate whose column order, names and scales do not depend on the truth."""
        source = generate_dataset(self.seed, self.data_settings, replicate_index).force_terms(
            self.method.keep
        )
        random = np.random.default_rng([self.seed, replicate_index])
        is_table = bool(self.data_settings.design.get_candidates(self.data_settings))
        term_count = len(source.terms)
        term_order = np.arange(term_count) if is_table else random.permutation(term_count)
        terms = [source.terms[index] for index in term_order]
        response_name = source.response_name
        names = [term.name for term in terms]
        if not is_table:
            available_names = [f"x{number}" for number in range(1, term_count + 1)]
            if self.theme != "none":
                themed_names = sample_theme_names(
                    self.theme, term_count, int(random.integers(2**62))
                )
                available_names = list(map(_make_identifier, themed_names))
                response_name = _make_identifier(get_theme_response_name(self.theme, source.family))
            forced_names = {term.name for term in terms if term.is_forced}
            unused_names = (name for name in available_names if name not in forced_names)
            names = [term.name if term.is_forced else next(unused_names) for term in terms]
        *names, response_name = _deduplicate_names([*names, response_name])
        terms = [term.copy_with_name(name) for term, name in zip(terms, names, strict=True)]
        column_indices = np.concatenate(
            [np.flatnonzero(source.term_by_column == index) for index in term_order]
        )
        divisors = _compute_divisors(source)[column_indices]
        scaled = source.x[column_indices] / divisors[:, None]
        x = np.array([values.round(choose_decimal_places(values)) for values in scaled])
        y = source.y.round(choose_decimal_places(source.y))
        dataset = replace(
            source,
            terms=terms,
            x=x,
            response=source.response._replace(y=y),
            response_name=response_name,
            replicate_data=None,
        )
        return StudentData(dataset, replicate_index, source, column_indices, divisors)

    def find_solvable_data(self, student_index: int) -> tuple[StudentData, Trace]:
        """Return the first of the student's replicates whose search ends with a model.

        The stride is `MAX_STUDENTS`, so that no two students share a replicate and a student's
        data do not depend on the length of the roster.
        """
        causes = Counter[str]()
        for attempt in range(MAX_ATTEMPTS):
            student_data = self.draw_replicate(student_index + attempt * MAX_STUDENTS)
            trace = self._run_search(student_data)
            if not trace.has_failed:
                return student_data, trace
            causes[str(trace.stop_reason)] += 1
            if self._pilot_failures.total() > PILOT_REPLICATES / 2:
                raise _make_failure_error(self._pilot_failures, PILOT_REPLICATES)
        raise _make_failure_error(causes, MAX_ATTEMPTS)

    def _run_search(self, student_data: StudentData) -> Trace:
        # The terms are marked as forced already, and may have been renamed.
        return trace_selection(student_data.dataset, self.method.model_copy(update={"keep": ()}))

    @cached_property
    def _pilot_failures(self) -> Counter[str]:
        """The stop reasons of the failed searches among the first `PILOT_REPLICATES`."""
        traces = map(self._run_search, map(self.draw_replicate, range(PILOT_REPLICATES)))
        return Counter(str(trace.stop_reason) for trace in traces if trace.has_failed)


def _make_failure_error(causes: Counter[str], replicate_count: int) -> InputError:
    summary = ", ".join(f"{cause}: {total}" for cause, total in causes.most_common())
    return InputError(
        f"The search ends with no model in {causes.total()} of {replicate_count} replicates "
        f"({summary}), so nothing was written. Increase data.observations, reduce data.candidates "
        "or data.effect, or choose a forward method."
    )


def _compute_divisors(source: Dataset) -> Floats:
    """Return the divisor that gives each column the standard deviation `sigma_x`; 1 for a table.

    Every synthetic design gives all its columns one variance, so only the sum that `combine`
    makes differs. Its population variance is used: a sample standard deviation of exactly
    `sigma_x` would identify the column too.
    """
    assert source.replicate_data is not None
    replicate_data = source.replicate_data
    divisors = np.ones(len(source.x))
    combined_index = (
        replicate_data.generator_parameters.combined_index
    )  # negative without `combine`
    if combined_index != NOT_COMBINED:
        column_index = replicate_data.true_model.column_indices[combined_index]
        unit_vector, covariances = np.zeros((2, len(divisors)))
        unit_vector[column_index] = 1.0
        multiply_by_covariance(replicate_data, unit_vector, covariances)
        variance_ratio = covariances[column_index] / replicate_data.generator_parameters.sigma_x**2
        if variance_ratio < _MIN_VARIANCE_RATIO:
            raise InputError(
                "data.combine adds two variables whose correlation is -1. Their sum is constant, "
                "which would identify it. Change the correlation, or set data.combine=none."
            )
        divisors[column_index] = math.sqrt(variance_ratio)
    return divisors


def _deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` as a CSV header spells them, with a suffix on any that would repeat."""
    spellings = [normalize_name(name) or "unnamed" for name in names]
    reserved = set(spellings)
    distinct: dict[str, None] = {}  # an ordered set
    for spelling in spellings:
        if spelling in distinct:
            options = (f"{spelling}_{number}" for number in count(2))
            spelling = next(option for option in options if option not in reserved)
            reserved.add(spelling)
        distinct[spelling] = None
    return list(distinct)


def _make_identifier(name: str) -> str:
    """Return `name` in a form that R and Python formulas accept."""
    return re.sub(r"\W+", "_", name.replace(" t-", "_lag")).strip("_").lower()
