"""Run one selection, on a replicate of a scenario or on the user's arrays."""

import csv
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
lazy import pandas as pd
lazy from numpy.typing import ArrayLike

from stepaway.api.printable import Printable
from stepaway.engine.errors import InputError
from stepaway.engine.files import create_file_atomically, protect_inputs
from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.numerics.kernel import Floats
from stepaway.engine.text import escape_spreadsheet_cell, sanitise_line
from stepaway.engine.trace.dataset import generate_dataset
from stepaway.engine.trace.frames import Trace
from stepaway.engine.trace.tracer import Tracer, compute_oracle_error, trace_selection
from stepaway.reports.document import Report
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.numbers import describe_cell, describe_method, format_count
from stepaway.reports.tables.trace import STEP_KEYS, build_trace_record, build_trace_report
from stepaway.scenarios.building import (
    build_table_method,
    list_table_method_notes,
    prefix_setting_errors,
)
from stepaway.scenarios.loading import resolve_scenario
from stepaway.scenarios.schema import MAX_REPLICATES, Scenario
from stepaway.scenarios.sources import reload_tables
from stepaway.scenarios.validation import require_choice
lazy from stepaway.api.annotations import Step, TableLike
lazy from stepaway.datasets.frames import join_response_column, read_frame
lazy from stepaway.datasets.options import TableOptions
lazy from stepaway.datasets.prediction import predict_response
lazy from stepaway.datasets.preparation import PreparedTable
lazy from stepaway.datasets.row_structure import prepare_structured_table
lazy from stepaway.engine.families import FamilyName
lazy from stepaway.reports.charts.by_name import OVERVIEW_CHARTS, TRACE_CHARTS, build_trace_charts
lazy from stepaway.reports.dataset_description import describe_dataset
lazy from stepaway.reports.formats.images import save_image
lazy from stepaway.scenarios.keys import SelectKeys

# A dataclass evaluates its annotations, which would import pandas. An alias is evaluated on use.
type _UserTable = PreparedTable


@dataclass(frozen=True, repr=False)
class Selection(Printable):
    """Holds the steps of one selection and its final model. `select` and `trace` return one."""

    trace: Trace
    title: str = "Selection"
    table: _UserTable | None = None  # None for generated data
    input_paths: frozenset[Path] = frozenset()  # files that `plot` and `save_data` never overwrite

    @property
    def selected(self) -> list[str]:
        """The names of the terms in the final model, in order of entry."""
        return self.trace.selected_names

    @property
    def intercept(self) -> float:
        """The final model's intercept; infinite if it diverges, and NaN if there is no model."""
        return float(self.trace.final_state.limiting_coefficients[0])

    @property
    def coefficients(self) -> dict[str, float]:
        """The final model's slopes by column label, in the columns' original units."""
        return self.trace.coefficients

    @property
    def standard_errors(self) -> dict[str, float]:
        """The naive standard errors by column label, which are not adjusted for the selection."""
        return self.trace.standard_errors

    @property
    def p_values(self) -> dict[str, float]:
        """The naive p-values by column label; NaN for a coefficient that has no test."""
        return {
            label: np.nan if p_value is None else p_value
            for label, p_value in self.trace.p_values.items()
        }

    @property
    def notes(self) -> list[str]:
        """Sentences on how the user's table was read; empty for generated data."""
        if self.table is None:
            return []
        return describe_dataset(self.table)

    @property
    def stop_reason(self) -> str:
        """The reason why the search ended, such as "nothing qualifies"."""
        return str(self.trace.stop_reason)

    @property
    def steps(self) -> list[Step]:
        """One record for each entry or removal, with the keys of the JSON output."""
        return list(build_trace_record(self.trace)["steps"])

    def predict(self, x: TableLike) -> Floats:
        """Return the predicted response, or the probability of the event, for each row of `x`.

        `x` is a DataFrame with the selected columns, or an array with all the candidates.
        """
        return predict_response(self.trace, x, self.table)

    def to_frame(self) -> pd.DataFrame:
        """Return `steps` as a DataFrame, with one row for each step."""
        return pd.DataFrame(self.steps, columns=None if self.steps else STEP_KEYS)

    def build_report(self, is_narrated: bool = False) -> Report:
        """Return the report. If `is_narrated`, it includes the stepper's text for each step."""
        report = build_trace_report(self.trace, self.title, is_narrated)
        return Report(
            report.title, [*self.notes, *report.blocks], report.get_records, report.json_data
        )

    def plot(
        self,
        path: str | Path,
        chart: str | None = None,
        *,
        variable: str | None = None,
        force: bool = False,
    ) -> None:
        """Save the chart named `chart`, or an overview, to a PNG, SVG or PDF file.

        `variable` names the column that the charts "data" and "series" show. An existing file is
        overwritten only with `force`.
        """
        trace = self.trace
        require_choice("chart", chart or OVERVIEW_CHARTS[0], TRACE_CHARTS)
        if trace.has_failed:
            raise InputError("There is nothing to plot, as no model could be fitted.")
        column_index = None
        if variable is not None:
            labels = trace.dataset.list_column_labels()
            index_by_label = {label: index for index, label in enumerate(labels)}
            with prefix_setting_errors(""):
                column_index = find_index_by_name(variable, index_by_label, "variable")
        if trace.dataset.replicate_data:
            trace = replace(trace, oracle_error=compute_oracle_error(trace.dataset))
        narrator = Narrator.from_trace(trace)
        last_frame_index = len(trace.frames) - 1
        charts = []
        for name in [chart] if chart else OVERVIEW_CHARTS:
            charts += build_trace_charts(narrator, last_frame_index, name, column_index)
        with protect_inputs(self.input_paths):
            save_image(Path(path), f"{self.title}: {describe_method(trace.method)}", charts, force)

    def save_data(self, path: str | Path, force: bool = False) -> None:
        """Write all samples of a generated replicate to a CSV file, at full precision.

        An existing file is overwritten only with `force`.
        """
        dataset = self.trace.dataset
        if dataset.replicate_data is None:
            raise InputError(
                "save_data needs a generated replicate, but this selection was made on a table."
            )
        samples = {"train": (dataset.x, dataset.y), "holdout": dataset.get_holdout()}
        validation = dataset.replicate_data.validation
        if len(validation.response.y):
            samples["validation"] = (validation.x, validation.response.y)
        header = ["sample", dataset.response_name, *dataset.list_column_labels()]
        with (
            protect_inputs(self.input_paths),
            create_file_atomically(Path(path), force) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as file,
        ):
            csv.writer(file, lineterminator="\n").writerow(map(escape_spreadsheet_cell, header))
            for sample_name, (x, y) in samples.items():
                for row in np.vstack([y, x]).T:
                    print(sample_name, *row.tolist(), sep=",", file=file)


@dataclass(frozen=True)
class Replicate:
    """Identifies one replicate, cell and method of a scenario."""

    scenario: Scenario
    index: int = 0
    cell_index: int = 0
    method_index: int = 0

    @classmethod
    def from_scenario(
        cls,
        scenario: Scenario,
        index: int = 0,
        cell_index: int = 0,
        method_label: str | None = None,
    ) -> Replicate:
        """Return the replicate, or raise `InputError` if the scenario has no such one.

        Without `method_label`, the scenario's first method is used.
        """
        study = scenario.study
        if not (isinstance(index, int | np.integer) and 0 <= index < MAX_REPLICATES):
            raise InputError(
                f"replicate must be an integer from 0 to {MAX_REPLICATES - 1:,}, got {index!r}."
            )
        if cell_index not in range(len(study.cells)):
            cell_count_text = format_count(len(study.cells), "cell")
            raise InputError(
                f"There is no cell {cell_index}: {scenario.name} has {cell_count_text}, from 0."
            )
        require_choice("method", method_label or study.method_labels[0], study.method_labels)
        method_index = study.method_labels.index(method_label) if method_label else 0
        # NumPy integers, such as those from a table of results, would overflow in deriving seeds.
        return cls(scenario, int(index), int(cell_index), method_index)

    @property
    def title(self) -> str:
        """The scenario's name, the cell if there is a grid, the seed and the replicate's index."""
        study = self.scenario.study
        parts = [self.scenario.name]
        if cell_description := describe_cell(study.cells[self.cell_index], study.data_axes):
            parts.append(f"cell {self.cell_index} ({cell_description})")
        return ", ".join([*parts, f"seed {study.seed}", f"replicate {self.index}"])

    def make_tracer(self, is_detailed: bool = True) -> Tracer:
        """Generate the replicate's data, and return a tracer for it. See `Tracer.__init__`."""
        study = reload_tables(self.scenario.study.select_cells(self.cell_index))
        method = study.methods[self.method_index]
        data = study.cells[0]
        dataset = generate_dataset(
            study.seed, data, self.index, study.custom_generator, method.needs_validation_rows
        )
        return Tracer(dataset, method, study.selectors.get(method.label), is_detailed)


def print_notes(notes: Iterable[str]) -> None:
    """Print each note to stderr, as one line without control characters."""
    for note in notes:
        print(sanitise_line(note), file=sys.stderr)


def trace(
    scenario: Scenario | str | Path, replicate: int = 0, cell: int = 0, method: str | None = None
) -> Selection:
    """Run one method on one replicate of a scenario, with the same data and steps as in a batch.

    `replicate` and `cell` are indices from 0. `method` is a method's name, by default the first.
    """
    resolved_scenario = resolve_scenario(scenario)
    source = Replicate.from_scenario(resolved_scenario, replicate, cell, method)
    print_notes(resolved_scenario.notes)
    finished_trace = source.make_tracer(is_detailed=False).complete_trace()
    return Selection(finished_trace, source.title, input_paths=resolved_scenario.input_paths)


def select(
    x: TableLike,
    y: ArrayLike | str,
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
    **method: Unpack[SelectKeys],
) -> Selection:
    """Select among the columns of `x`, an array or a DataFrame of (rows, columns).

    `y` holds the response's values, or names its column in `x`. A response with two values gets a
    logistic model by default. The named keywords are as for `audit`, and all others are the keys
    of `[[method]]`. docs/reference.md describes them.
    """
    frame, response = join_response_column(x, y)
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
    )
    table = prepare_structured_table(read_frame(frame), options)
    table_method = build_table_method(method, table.dataset)
    print_notes(list_table_method_notes(table_method, table.dataset))
    return Selection(trace_selection(table.dataset, table_method), table=table)
