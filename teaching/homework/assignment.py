"""Write the students' files, and a key computed from exactly the values in those files."""

import csv
import io
import secrets
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from stepaway.api.selection import Replicate
from stepaway.engine.errors import InputError
from stepaway.engine.files import check_output_path, make_exists_error, write_text
from stepaway.engine.fitting.response import Response
from stepaway.engine.methods import Method
from stepaway.engine.text import escape_spreadsheet_cell
from stepaway.engine.trace.dataset import Dataset, TermRole
from stepaway.engine.trace.frames import Trace
from stepaway.engine.trace.tracer import trace_selection
from stepaway.reports.numbers import describe_method
from stepaway.scenarios.sources import reload_tables
from stepaway.scenarios.validation import require_choice
from stepaway.teaching.homework.generation import StudentData, StudentDataGenerator
from stepaway.teaching.homework.part_2 import UNDEFINED_MEASURE
from stepaway.teaching.homework.sheet import build_holdout_sheet, build_question_sheet
from stepaway.teaching.homework.students import make_file_names
from stepaway.teaching.homework.variables import find_empty_model_word, format_names
from stepaway.teaching.themes import load_themes

KEY_FILE_NAME = "key.csv"
STUDENTS_DIRECTORY = "students"
HOLDOUT_DIRECTORY = "holdout"
SHEET_FILE_NAME = "sheet.md"
HOLDOUT_SHEET_FILE_NAME = "sheet-part-2.md"
_MAX_VALUES = 200_000_000


def write_homework(
    replicate: Replicate,
    students: Sequence[str],
    output_directory: Path,
    theme: str = "travel",
    seed: int | None = None,
    force: bool = False,
) -> None:
    """Write both parts' sheets and CSV files for `students`, and the key, to `output_directory`.

    `replicate` gives the scenario, cell and method. `seed` defaults to a random one. The scenario's
    own seed is never used, since a student could regenerate the true model from it.
    """
    study = reload_tables(replicate.scenario.study.select_cells(replicate.cell_index))
    data = study.cells[0]
    method = study.methods[replicate.method_index]
    seed = _resolve_seed(seed)
    require_choice("theme", theme, [*load_themes(), "none"])
    _require_reproducible_method(method)
    value_count = len(students) * max(data.observations, data.holdout) * data.column_count
    if value_count > _MAX_VALUES:
        raise InputError(
            f"The files of one part would hold {value_count:,} numbers (students × rows × "
            f"columns); the limit is {_MAX_VALUES:,}."
        )
    file_names = make_file_names(students)
    key_path = output_directory / KEY_FILE_NAME
    students_directory = output_directory / STUDENTS_DIRECTORY
    holdout_directory = output_directory / HOLDOUT_DIRECTORY
    _check_output_directory(students_directory, [*file_names, SHEET_FILE_NAME], force)
    holdout_names = [*map(_get_holdout_file_name, file_names), HOLDOUT_SHEET_FILE_NAME]
    _check_output_directory(holdout_directory, holdout_names, force)
    existing_paths = [key_path, *students_directory.glob("*"), *holdout_directory.glob("*")]
    for path in filter(Path.exists, existing_paths):
        check_output_path(path, force=True)  # rejects an input file before any file is replaced
    generator = StudentDataGenerator(data, method, theme, seed)
    key_rows: list[dict[str, Any]] = []
    for index, (student, file_name) in enumerate(zip(students, file_names, strict=True)):
        student_data, trace = generator.find_solvable_data(index)
        key_rows.append(
            {"student": student, "file": file_name}
            | _compute_answers(student_data, trace)
            | {"seed": f"{seed:_}", "replicate": student_data.replicate_index}
            | _compute_part_2_answers(student_data, trace)
        )
    # Nothing is written until every search has succeeded. The data sets are drawn a second time
    # because together they may not fit in memory.
    _create_directory(students_directory)
    _create_directory(holdout_directory)
    for row in key_rows:
        student_data = generator.draw_replicate(row["replicate"])
        dataset = student_data.dataset
        holdout = student_data.build_holdout_dataset()
        write_text(students_directory / row["file"], [_format_csv(_build_csv_rows(dataset))], force)
        holdout_path = holdout_directory / _get_holdout_file_name(row["file"])
        write_text(holdout_path, [_format_csv(_build_csv_rows(holdout))], force)
    write_text(students_directory / SHEET_FILE_NAME, [build_question_sheet(dataset, method)], force)
    write_text(holdout_directory / HOLDOUT_SHEET_FILE_NAME, [build_holdout_sheet(holdout)], force)
    key_text = _format_csv([list(key_rows[0]), *(row.values() for row in key_rows)])
    write_text(key_path, [key_text], force)


def _get_holdout_file_name(file_name: str) -> str:
    return f"{file_name.removesuffix('.csv')}-holdout.csv"


def _resolve_seed(seed: int | None) -> int:
    return secrets.randbits(63) if seed is None else seed


def _require_reproducible_method(method: Method) -> None:
    """Raise `InputError` unless a student could repeat `method` from the data file alone."""
    is_search = method.procedure in ("forward", "backward", "bidirectional", "best-subset")
    if not is_search or method.needs_tuning_kernels or method.limits_nuisance:
        raise InputError(
            f"A student could not repeat this from their file alone: {describe_method(method)}. "
            "Choose a stepwise or best-subset method, with --method or --set."
        )


def _check_output_directory(directory: Path, file_names: Sequence[str], force: bool) -> None:
    """Reject existing homework unless `force`, and always reject files not in `file_names`.

    Such stale files would be handed out with the others, but not be in the key.
    """
    output_directory = directory.parent
    existing_names = {unicodedata.normalize("NFC", path.name) for path in directory.glob("[!.]*")}
    if (existing_names or (output_directory / KEY_FILE_NAME).exists()) and not force:
        raise make_exists_error(output_directory, "holds homework already")
    if stale_names := sorted(existing_names - set(file_names)):
        raise InputError(f"{directory} also holds {stale_names[0]}. Choose another directory.")


def _create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {directory}: {error.strerror}.") from None


def _build_csv_rows(dataset: Dataset) -> list[Sequence[Any]]:
    """Return the header and rows of a student's file, with the response in the first column."""
    columns: list[list[Any]] = [[dataset.response_name, *dataset.y.tolist()]]
    for index, term in enumerate(dataset.terms):
        values = dataset.get_term_values(index).tolist()
        columns.append(
            [term.name, *([term.levels[int(value)] for value in values] if term.levels else values)]
        )
    return list(zip(*columns, strict=True))


def _compute_answers(student_data: StudentData, trace: Trace) -> dict[str, Any]:
    """Return the key's columns for one student, from `trace`, the search on `student_data`."""
    dataset = trace.dataset
    final_state = trace.final_state
    family = dataset.family
    true_names = [term.name for term in dataset.terms if term.role == TermRole.TRUE]
    null_deviance = family.convert_to_deviance(
        family.compute_loss(family.fit_null_model(dataset.response), dataset.response),
        final_state.row_count,
    )
    holdout_x, holdout_y = student_data.get_holdout(final_state.column_indices)
    predictions = final_state.intercept + final_state.estimates @ holdout_x
    measures = {
        "r_squared": family.compute_r_squared(
            null_deviance - final_state.deviance, null_deviance, final_state.row_count
        ),
        "fitted_error": final_state.fit_measures[f"{dataset.error_metric}_in"],
        "fresh_error": family.convert_loss_to_error(
            family.compute_loss(predictions, Response(holdout_y)) / len(holdout_y)
        ),
    }
    coefficients = ";".join(f"{value:.4g}" for value in final_state.limiting_coefficients[1:])
    return {
        "response": dataset.response_name,
        "selected": format_names(trace.selected_names),
        "true": format_names(true_names),
        **{name: float(f"{round(value, 9):.4g}") for name, value in measures.items()},
        "coefficients": f"({coefficients})",
        "stop_reason": str(trace.stop_reason),
    }


def _compute_part_2_answers(student_data: StudentData, trace: Trace) -> dict[str, Any]:
    """Return the key's columns for part 2, from exactly the values in the holdout file.

    `holdout_error` is undefined if it depends on the software: if an estimate is infinite, or the
    holdout has a level of a selected category that the training rows lack.
    """
    dataset = trace.dataset
    state = trace.final_state
    holdout = student_data.build_holdout_dataset()
    predictions = state.intercept + state.estimates @ holdout.x[state.column_indices]
    mean_loss = dataset.family.compute_loss(predictions, holdout.response) / len(holdout.y)
    error = dataset.family.convert_loss_to_error(mean_loss)
    selected_names = set(trace.selected_names)
    has_new_level = any(
        not np.isin(holdout.get_term_values(index), dataset.get_term_values(index)).all()
        for index, term in enumerate(dataset.terms)
        if term.levels and term.name in selected_names
    )
    is_undefined = has_new_level or np.isinf(state.limiting_coefficients).any()
    true_names = {term.name for term in dataset.terms if term.role == TermRole.TRUE}
    believed = format_names(name for name in trace.selected_names if name in true_names)
    significant_names = _find_significant_names(holdout, selected_names)
    return {
        "holdout_error": UNDEFINED_MEASURE if is_undefined else float(f"{error:.4g}"),
        "believed_now": believed or find_empty_model_word(term.name for term in dataset.terms),
        "holdout_significant": believed
        if significant_names is None
        else format_names(significant_names),
    }


def _find_significant_names(holdout: Dataset, model: set[str]) -> list[str] | None:
    """Return the terms with p < 0.05 when `model` is refitted on `holdout`; None if that fails."""
    if not model:
        return []
    is_selected = np.array([term.name in model for term in holdout.terms])
    terms = [replace(term, is_forced=False) for term in holdout.terms if term.name in model]
    dataset = replace(holdout, terms=terms, x=holdout.x[is_selected[holdout.term_by_column]])
    if len(dataset.x) > len(dataset.y) - 2:
        return None
    method = Method(procedure="full", screen=0.05, screen_in="full", test="likelihood-ratio")
    trace = trace_selection(dataset, method)
    return None if trace.has_failed else list(trace.selected_names)


def _format_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Return `rows` as CSV, with text escaped for spreadsheets and numbers without exponents."""

    def format_cell(cell: Any) -> str:
        if isinstance(cell, str):
            return escape_spreadsheet_cell(cell)
        return "" if np.isnan(cell) else np.format_float_positional(cell + 0.0, trim="-")

    file = io.StringIO()
    csv.writer(file, lineterminator="\n").writerows(map(format_cell, row) for row in rows)
    return file.getvalue()
