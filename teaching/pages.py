"""Evaluate a lesson page's placeholders, tables and correct answer from its results."""

import bisect
import math
from dataclasses import dataclass, field, replace

from stepaway.api.selection import Replicate
from stepaway.engine.aggregation.by_variable import VariableResults
from stepaway.engine.aggregation.results import Results
from stepaway.engine.aggregation.sums import Estimate
from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.metrics import METRICS
from stepaway.engine.trace.dataset import TermRole
from stepaway.engine.trace.frames import Trace
from stepaway.reports.charts.batch import resolve_chart_metric
from stepaway.reports.charts.chart import ChartOptions
from stepaway.reports.document import Table
from stepaway.reports.narration.batch_summary import format_metric_estimate
from stepaway.reports.narration.narrator import Narrator
from stepaway.reports.numbers import (
    format_estimate,
    format_list,
    format_number,
    format_percent,
    format_setting,
)
from stepaway.reports.tables.batch import build_default_layouts, build_layout_table
from stepaway.scenarios.schema import TableLayout
from stepaway.teaching.exact import EXACT_FUNCTIONS
from stepaway.teaching.lessons import Page
from stepaway.teaching.placeholders import Placeholder, TextTemplate
from stepaway.teaching.replicate_rank import describe_replicate_rank, has_too_few_replicates
from stepaway.teaching.themes import get_theme_response_name, sample_theme_names

PENDING_TEXT = "(computing)"
_PICKED_NOTE = "This replicate was hand-picked."


def get_page_theme(page: Page) -> str:
    """Return the theme of the page's variable names, or "". A blind page defaults to "travel"."""
    if page.settings.theme:
        return page.settings.theme
    return "travel" if page.settings.blind else ""


def compute_page_traces(page: Page) -> dict[tuple[int, int], Trace]:
    """Return the traces of the page's replicate that it needs, by (cell index, method index)."""
    index_pairs = {
        (placeholder.cell_index, placeholder.method_index)
        for placeholder in page.placeholders
        if placeholder.source == "run"
    }
    if page.shows_trace:
        index_pairs.add((page.scope.cell_index, page.scope.method_index))
    traces = {}
    for index_pair in index_pairs:
        tracer = Replicate(page.scenario, page.settings.replicate, *index_pair).make_tracer()
        traces[index_pair] = _rename_terms(tracer.complete_trace(), page)
    return traces


@dataclass(frozen=True)
class PageEvaluator:
    """Computes a page's contents from its `traces` and batch `results`, which may be incomplete."""

    page: Page
    results: Results
    traces: dict[tuple[int, int], Trace] = field(default_factory=dict)

    @property
    def trace(self) -> Trace | None:
        """The trace for the page's own cell and method, or None if it has not been computed."""
        return self.traces.get((self.page.scope.cell_index, self.page.scope.method_index))

    def make_narrator(self, is_asking: bool) -> Narrator | None:
        """Return a narrator for the page's trace, or None if there is no trace.

        If `is_asking`, the question is unanswered: the trace is truncated at the page's frame, and
        a blind page hides the true model.
        """
        trace = self.trace
        if trace is None:
            return None
        if is_asking and (frame_index := self.find_frame_index(is_asking)) < len(trace.frames) - 1:
            trace = trace.truncate_at_frame(frame_index)
        theme = get_page_theme(self.page)
        response_alias = get_theme_response_name(theme, trace.dataset.family) if theme else ""
        return replace(
            Narrator.from_trace(trace),
            hides_truth=self.page.settings.blind and is_asking,
            response_alias=response_alias,
        )

    def find_frame_index(self, is_asking: bool) -> int:
        """Return the index of the frame to show: `step` if `is_asking`, else `then` if set."""
        assert self.trace is not None
        settings = self.page.settings
        specifier = settings.then if settings.then and not is_asking else settings.step
        return resolve_step_specifier(self.trace, specifier)

    @property
    def column_index(self) -> int | None:
        """The column index of the page's `variable`, or None if it names none."""
        variable = self.page.settings.variable
        if variable is None:
            return None
        labels = self.results.study.cells[self.page.scope.cell_index].list_column_labels()
        index_by_label = {label: index for index, label in enumerate(labels)}
        return find_index_by_name(variable, index_by_label, "variable")

    @property
    def chart_view(self) -> ChartOptions:
        """The cell, method, metric and variable of the page's batch chart."""
        scope = self.page.scope
        settings = self.page.settings
        metric = settings.metrics[0] if settings.metrics else None
        return ChartOptions(
            scope.cell_index, scope.method_index, metric, variable=settings.variable
        )

    def format_segments(self, template: TextTemplate) -> list[tuple[str, bool]]:
        """Return (text, is_computed) for each part of `template`."""
        return [
            (part, False) if isinstance(part, str) else (self._evaluate_placeholder(part)[1], True)
            for part in template
        ]

    def format_text(self, template: TextTemplate) -> str:
        """Return `template` with each placeholder replaced by its formatted value."""
        return "".join(text for text, _ in self.format_segments(template))

    def find_correct_choice(self) -> int | None:
        """Return the index of the correct choice, from 0.

        Return None if the question has no single answer, or if the value that decides it is not yet
        available.
        """
        settings = self.page.settings
        if self.page.answer_placeholder is None:
            return None if settings.correct is None else settings.correct - 1
        placeholder = self.page.answer_placeholder
        if placeholder.source not in ("exact", "data", "run") and has_too_few_replicates(
            self.results, placeholder.cell_index
        ):
            return None
        value = self._evaluate_placeholder(placeholder)[0]
        return None if value is None or math.isnan(value) else bisect.bisect(settings.cuts, value)

    def build_tables(self) -> list[Table]:
        """Return the page's own `rows` as a table, or else the batch tables for its view."""
        page = self.page
        results = self.results
        if page.rows:
            header, *body = ([self.format_text(cell) for cell in row] for row in page.rows)
            return [Table("", header, body)]
        study = results.study
        metrics = page.settings.metrics
        if page.settings.show in ("size", "true", "wall"):
            count_metric = "true_selected" if page.settings.show == "true" else "selected"
            return build_layout_table(TableLayout(distribution=count_metric), results)
        if page.settings.show in ("inclusion", "estimates") or page.settings.variable:
            variable_results = VariableResults(results, page.scope.cell_index)
            names = (
                [page.settings.variable] if page.settings.variable else variable_results.names[:20]
            )
            layout = TableLayout(metrics=metrics or ("inclusion", "bias"), variables=tuple(names))
            return build_layout_table(layout, results) if names else []
        if page.settings.show == "scatter" and not metrics:
            metrics = study.cells[page.scope.cell_index].family.default_metrics[:2]
        if page.settings.show in ("grid", "methods"):
            metrics = metrics or (
                resolve_chart_metric(results, self.chart_view, page.settings.show),
            )
        has_method_columns = len(study.cells) == 1 and len(study.methods) < 3
        layout = TableLayout(metrics=metrics, columns="method" if has_method_columns else "metric")
        return build_layout_table(layout if metrics else build_default_layouts(results)[0], results)

    def describe_provenance(self, frame_index: int | None = None) -> str:
        """Say whether the replicate was hand-picked and, given `frame_index`, how typical it is.

        The final model is described only if `frame_index` is that of the last frame.
        """
        picked_note = _PICKED_NOTE if self.page.settings.replicate else ""
        trace = self.trace
        if trace is None or frame_index is None or not self.page.shows_outcome:
            return picked_note
        scope = self.page.scope
        is_final_model = frame_index == len(trace.frames) - 1
        rank = describe_replicate_rank(
            trace, self.results, scope.cell_index, scope.method_index, is_final_model
        )
        return f"{picked_note} {rank}".strip()

    def _evaluate_placeholder(self, placeholder: Placeholder) -> tuple[float | None, str]:
        """Return the numeric value of `placeholder`, or None if it has none, and its text."""
        name = placeholder.name
        if placeholder.source == "exact":
            value = EXACT_FUNCTIONS[name](*placeholder.arguments)
            text = format_percent(value) if name == "streak_chance" else _format_large_number(value)
            return value, text
        if placeholder.source == "data":
            data = self.results.study.cells[placeholder.cell_index]
            setting = getattr(data, name)
            return setting if isinstance(setting, int | float) else None, format_setting(setting)
        if placeholder.source == "run":
            trace = self.traces.get((placeholder.cell_index, placeholder.method_index))
            return _evaluate_run_field(trace, name) if trace else (None, PENDING_TEXT)
        return self._evaluate_batch_placeholder(placeholder)

    def _evaluate_batch_placeholder(self, placeholder: Placeholder) -> tuple[float | None, str]:
        """Return the value and text of a "batch", "difference" or "most" placeholder."""
        results = self.results
        name = placeholder.name
        cell_index = placeholder.cell_index
        method_index = placeholder.method_index
        accumulator = results.get_accumulator(cell_index, method_index)
        is_proportion = (VARIABLE_METRICS if placeholder.variable else METRICS)[name].is_proportion
        if accumulator.replicate_count < min(2, results.study.replicate_count):
            return None, PENDING_TEXT
        if placeholder.variable:
            variable_results = VariableResults(results, cell_index)
            estimate = variable_results.estimate_by_name(name, method_index, placeholder.variable)
        elif placeholder.threshold is not None:
            estimate = results.estimate_proportion_at_least(
                cell_index, method_index, name, placeholder.threshold
            )
            is_proportion = True
        elif placeholder.source == "most":
            estimate = Estimate(max(accumulator.get_value_counts(name), default=None))
        elif placeholder.source == "batch":
            estimate = accumulator.estimate_metric(name)
        else:
            estimate = accumulator.estimate_difference(name)
        value = estimate.value
        if value is None or placeholder.source != "batch":
            return value, format_estimate(estimate, is_proportion)
        if (
            not placeholder.variable
            and format_metric_estimate(results, cell_index, method_index, name, estimate) == "≈ 0"
        ):
            return value, "almost 0"
        # Running text uses rounded values; the page's tables show the standard errors.
        if is_proportion:
            rounded_text = format_percent(value)
        else:
            rounded_text = format_number(value, 3 if value >= 10 else 2)
        precise_text = format_estimate(estimate, is_proportion, includes_error=False)
        return value, min(rounded_text, precise_text, key=len)


def resolve_step_specifier(trace: Trace, specifier: str) -> int:
    """Return the frame index for `specifier`: a step number, or one of `lessons.STEP_KEYWORDS`.

    Return the last index if the specified step does not occur.
    """
    last_index = len(trace.frames) - 1
    if specifier == "start":
        return 0
    if specifier.isdecimal():
        return min(int(specifier), last_index)
    for frame_index, frame in enumerate(trace.frames):
        is_nuisance = (
            frame.term_index is not None
            and trace.dataset.terms[frame.term_index].role != TermRole.TRUE
        )
        if (specifier, frame.action) == ("first-removal", "remove"):
            return frame_index
        if (specifier, frame.action) == ("first-noise", "enter") and is_nuisance:
            return frame_index
    return last_index


def _rename_terms(trace: Trace, page: Page) -> Trace:
    """Return `trace` with the page's themed names, if any, and its `names` for the true terms."""
    dataset = trace.dataset
    assert dataset.replicate_data is not None
    names = [term.name for term in dataset.terms]
    if theme := get_page_theme(page):
        names = sample_theme_names(theme, len(names), page.settings.replicate)
    true_model = dataset.replicate_data.true_model
    true_columns = true_model.column_indices[: true_model.true_column_count[0]]
    true_terms = dict.fromkeys(dataset.term_by_column[true_columns])
    for term_index, name in zip(true_terms, page.settings.names, strict=False):
        names[term_index] = name
    return trace.rename_terms(names)


def _evaluate_run_field(trace: Trace, name: str) -> tuple[float | None, str]:
    """Return the value and text of `{run.name}`. The value of a list of names is its length."""
    final_state = trace.final_state
    terms = trace.dataset.terms
    if name in final_state.fit_measures:
        value = final_state.fit_measures[name]
        return value, format_number(value, 3 if value >= 1 else 2)
    if name in ("steps", "stop_reason"):
        step_count = len(trace.move_frames)
        return step_count, str(step_count if name == "steps" else trace.stop_reason)
    nuisance_terms = [
        term for term in final_state.term_indices if terms[term].role != TermRole.TRUE
    ]
    missed_terms = [
        term for term in trace.dataset.true_term_indices if term not in final_state.term_indices
    ]
    term_indices = {
        "selected": final_state.term_indices,
        "names": final_state.term_indices,
        "true_selected": [term for term in final_state.term_indices if term not in nuisance_terms],
        "nuisance_selected": nuisance_terms,
        "noise": nuisance_terms,
        "true_missed": missed_terms,
        "missed": missed_terms,
        "significant": final_state.significant_terms,
    }[name]
    if name in ("names", "noise", "missed"):
        return len(term_indices), format_list([terms[term].name for term in term_indices]) or "none"
    return len(term_indices), str(len(term_indices))


def _format_large_number(value: float) -> str:
    """Return `value` in digits, in billions or trillions, or from 1e15 in scientific notation."""
    for scale, scale_name in ((1e15, ""), (1e12, "trillion"), (1e9, "billion")):
        if value >= scale:
            exponent = math.floor(math.log10(value))
            return (
                f"{value / scale:.3g} {scale_name}"
                if scale_name
                else f"{value / 10**exponent:.2f} × 10^{exponent}"
            )
    return f"{value:,.0f}"
