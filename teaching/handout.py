"""Build a printable handout from a lesson, with questions and answers in separate documents."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from stepaway.api.runs import BatchJob
from stepaway.engine.aggregation.results import Results
from stepaway.engine.errors import InputError, StepawayError
from stepaway.engine.files import check_output_path, write_text
from stepaway.reports.charts.batch import BATCH_CHARTS, build_batch_chart
from stepaway.reports.charts.by_name import build_trace_charts
from stepaway.reports.charts.chart import Chart
from stepaway.reports.document import Block, Heading, ImageBlock, Report
from stepaway.reports.formats.images import check_image_path, save_image
from stepaway.reports.formats.rendering import FORMAT_BY_SUFFIX, render_chunks
from stepaway.reports.replicate_grid import ReplicateGrid
from stepaway.reports.tables.reported_vs_true import build_reported_vs_true_table
from stepaway.reports.tables.trace import build_candidate_table, build_model_table
from stepaway.teaching.lessons import DATA_VIEWS, EXERCISE_PAGE_TITLE, Lesson
from stepaway.teaching.pages import PageEvaluator, compute_page_traces
from stepaway.teaching.placeholders import TextTemplate

HANDOUT_SUFFIXES = (".md", ".tex", ".txt")
_MAX_NARRATED_FRAMES = 8
_MAX_MODEL_TABLE_ROWS = 30
_KEYPRESS_PATTERN = re.compile(r"\bpress(es|ing)?\b|[←→↑↓]", re.IGNORECASE)
type _HandoutBlock = Block | list[Chart]


@dataclass(frozen=True)
class Handout:
    """A lesson's question and answer blocks. A block that is a list of charts becomes one image."""

    title: str
    question_blocks: Sequence[_HandoutBlock]
    answer_blocks: Sequence[_HandoutBlock]

    def to_report(self) -> Report:
        """Return the questions and the answers as one report, without the charts."""
        all_blocks = list(self.question_blocks)
        if self.answer_blocks:
            all_blocks += [Heading("Answers"), *self.answer_blocks]
        blocks = [block for block in all_blocks if not isinstance(block, list)]
        paragraphs = [{"text": block} for block in blocks if isinstance(block, str)]
        return Report(self.title, blocks, lambda: paragraphs)

    def write_files(self, path: Path, force: bool = False) -> list[Path]:
        """Write the questions to `path`, and return the paths of the documents written.

        The answers go to STEM-answers and the charts to PNG files, in the same directory. All paths
        are checked before any file is written. `force` allows files to be replaced.
        """
        if path.suffix.lower() not in HANDOUT_SUFFIXES:
            raise InputError(f"{path}: a handout must end in {', '.join(HANDOUT_SUFFIXES)}.")
        documents = {path: (self.title, self.question_blocks)}
        if self.answer_blocks:
            documents[path.with_stem(f"{path.stem}-answers")] = (
                f"{self.title}: answers",
                self.answer_blocks,
            )
        reports: dict[Path, Report] = {}
        images: dict[Path, Sequence[Chart]] = {}
        for document_path, (title, handout_blocks) in documents.items():
            check_output_path(document_path, force)
            stem = re.sub(r"[^A-Za-z0-9]+", "-", document_path.stem)
            blocks: list[Block] = []
            for block in handout_blocks:
                if isinstance(block, list):
                    image_path = document_path.with_name(f"{stem}-{len(images) + 1}.png")
                    check_image_path(image_path, force)
                    images[image_path] = block
                    blocks.append(ImageBlock(image_path.name, block[0].title))
                else:
                    blocks.append(block)
            reports[document_path] = Report(title, blocks)
        for image_path, charts in images.items():
            save_image(image_path, "", charts, force)
        for document_path, report in reports.items():
            write_text(
                document_path, render_chunks(report, FORMAT_BY_SUFFIX[path.suffix.lower()]), force
            )
        return list(reports)


def build_handout(
    lesson: Lesson, while_compiling: Callable[[], object] = bool, stop_event: Event | None = None
) -> Handout:
    """Run the batches that `lesson` needs, and return its handout.

    Any page after a question may reveal its answer, so after the first question, pages without one
    go in the answers. `while_compiling` is called on each progress update during compilation.
    Setting `stop_event` cancels the batches, which raises `StepawayError`.
    """
    questions: list[_HandoutBlock] = []
    answers: list[_HandoutBlock] = []
    has_questions = any(page.question for page in lesson.pages)
    for number, evaluator in enumerate(_evaluate_pages(lesson, while_compiling, stop_event), 1):
        page = evaluator.page
        heading = Heading(f"{number}. {page.settings.title}")
        if not page.question:
            hides_outcome = page.shows_trace and has_questions and not answers
            destination = answers if answers else questions
            destination += [
                heading,
                *_format_paragraphs(evaluator, page.text),
                *_format_paragraphs(evaluator, page.answer),
                *_build_result_blocks(evaluator, is_asking=hides_outcome),
            ]
            continue
        choices = [
            f"({choice_number}) {evaluator.format_text(choice)}"
            for choice_number, choice in enumerate(page.choices, 1)
        ]
        questions += [
            heading,
            *_format_paragraphs(evaluator, page.text),
            *_build_result_blocks(evaluator, is_asking=True),
            f"Predict: {evaluator.format_text(page.question)}",
            "  ".join(choices),
        ]
        answers.append(Heading(f"Answer to {heading.text}"))
        if (correct_index := evaluator.find_correct_choice()) is not None:
            answers.append(choices[correct_index])
        answers += _format_paragraphs(evaluator, page.answer)
        answers += _build_result_blocks(evaluator, is_asking=False)
    return Handout(lesson.title, questions, answers)


def _evaluate_pages(
    lesson: Lesson, while_compiling: Callable[[], object], stop: Event | None
) -> Iterator[PageEvaluator]:
    """Yield an evaluator for each page but the exercise, running each distinct study only once."""
    completed_results: list[Results] = []
    for page in lesson.pages:
        if page.settings.title == EXERCISE_PAGE_TITLE:
            continue
        study = page.scenario.study
        results = next(
            (completed for completed in completed_results if completed.study == study),
            Results.make_empty(study),
        )
        if page.needs_batch and not results.completed_count:
            job = BatchJob(page.scenario)
            job.stop_event = stop or job.stop_event
            results = job.run_batch(
                lambda progress: progress.is_compiling and while_compiling()
            ).results
            if not results.is_complete:
                raise StepawayError("The handout was not finished.")
            completed_results.append(results)
        yield PageEvaluator(page, results, compute_page_traces(page))


def _format_paragraphs(evaluator: PageEvaluator, template: TextTemplate) -> Iterator[str]:
    """Yield the paragraphs of `template`, omitting sentences about key presses."""
    for paragraph in evaluator.format_text(template).splitlines():
        sentences = re.split(r"(?<=[.?!]) (?=[A-Z])", paragraph)
        if printable_sentences := [
            sentence for sentence in sentences if not _KEYPRESS_PATTERN.search(sentence)
        ]:
            yield " ".join(printable_sentences)


def _build_result_blocks(evaluator: PageEvaluator, is_asking: bool) -> Iterator[_HandoutBlock]:
    """Yield what the page displays: before its prediction if `is_asking`, and otherwise after."""
    page = evaluator.page
    view = page.settings.show
    if page.shows_trace:
        yield from _build_trace_blocks(evaluator, is_asking)
    elif not is_asking and view == "wall":
        grid = ReplicateGrid.from_results(
            evaluator.results, page.scope.cell_index, page.scope.method_index
        )
        yield grid.describe_totals()
        yield [grid.build_histogram()]
        yield from evaluator.build_tables()
    elif not is_asking and (page.rows or view != "text"):
        if view in BATCH_CHARTS:
            yield [build_batch_chart(view, evaluator.results, evaluator.chart_view)]
        yield from evaluator.build_tables()
        if provenance := evaluator.describe_provenance():
            yield provenance


def _build_trace_blocks(evaluator: PageEvaluator, is_asking: bool) -> Iterator[_HandoutBlock]:
    """Yield the narration, tables and charts of a page that shows one replicate's trace."""
    narrator = evaluator.make_narrator(is_asking)
    assert narrator is not None
    trace = narrator.trace
    view = evaluator.page.settings.show
    # On screen the reader steps on from the page's first frame, so the handout narrates those too.
    first_index = evaluator.find_frame_index(is_asking)
    last_index = first_index if is_asking or view in DATA_VIEWS else len(trace.frames) - 1
    first_frame = trace.frames[first_index]
    last_frame = trace.frames[last_index]
    if first_index < last_index or first_frame.action != "verdict":
        narration = narrator.narrate_frame_in_full(first_index)
        yield f"{narrator.get_frame_heading(first_index)}: {narration}"
        # The statistic of an untested term is negative.
        if view == "steps" and first_frame.state.statistics.max() >= 0:
            yield build_candidate_table(narrator, first_index)
    for index in range(first_index + 1, min(last_index, first_index + _MAX_NARRATED_FRAMES)):
        yield f"{narrator.get_frame_heading(index)}: {narrator.narrate_frame_in_full(index)}"
    if last_frame.action == "verdict":
        yield " ".join(narrator.narrate_verdict())
    if not trace.has_failed:
        chart_by_view = {
            "steps": "errors" if trace.method.kind.selects_terms else "path",
            "model": "intervals",
        }
        column_index = evaluator.column_index if view in DATA_VIEWS else None
        yield build_trace_charts(narrator, last_index, chart_by_view.get(view, view), column_index)
        column_count = len(last_frame.state.column_indices)
        if 0 < column_count <= _MAX_MODEL_TABLE_ROWS and view not in DATA_VIEWS:
            yield build_model_table(trace, last_index, narrator.shows_truth)
        if last_frame.action == "verdict" and narrator.shows_truth:
            yield build_reported_vs_true_table(narrator)
    if provenance := evaluator.describe_provenance(None if is_asking else last_index):
        yield provenance
