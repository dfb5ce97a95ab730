"""The lesson file format. A lesson is fully validated when it is loaded, and contains no code."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from stepaway.engine.aggregation.variables import VARIABLE_METRICS
from stepaway.engine.errors import InputError
from stepaway.engine.generate.naming import find_index_by_name
from stepaway.engine.metrics import METRICS
from stepaway.engine.settings import Choice, Settings, StrictInteger, StrictNumber, wrap_in_list
from stepaway.scenarios.building import check_variable, prefix_setting_errors
from stepaway.scenarios.catalogue import is_bundled, locate_lesson, locate_scenario
from stepaway.scenarios.loading import load_scenario, prefix_errors_with_file, read_toml
from stepaway.scenarios.schema import MAX_REPLICATES, Scenario
from stepaway.scenarios.validation import InvalidKeyError, require_choice, validate_settings
from stepaway.teaching.placeholders import (
    Placeholder,
    PlaceholderScope,
    TextTemplate,
    parse_placeholder,
    parse_template,
)
from stepaway.teaching.themes import load_themes

EXERCISE_PAGE_TITLE = "Try it yourself"
DATA_VIEWS = ("data", "predictions", "series")
STEP_KEYWORDS = ("start", "end", "first-noise", "first-removal")
BoundedText = Annotated[str, Field(max_length=5000)]
StepSpecifier = Annotated[str, BeforeValidator(lambda value: str(value).lower())]


class PageSettings(Settings):
    """The keys of one `[[page]]` section, as documented in docs/teaching.md."""

    title: BoundedText = ""
    text: BoundedText = ""
    show: Choice[
        Literal[
            "text",
            "steps",
            "errors",
            "model",
            "data",
            "predictions",
            "series",
            "wall",
            "table",
            "size",
            "true",
            "scatter",
            "grid",
            "methods",
            "inclusion",
            "estimates",
        ]
    ] = "text"
    scenario: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    cell: dict[str, Any] = Field(default_factory=dict)
    method: str | None = None
    variable: str | None = None
    replicate: StrictInteger = Field(0, ge=0, lt=MAX_REPLICATES)
    step: StepSpecifier = "start"
    then: StepSpecifier | None = None
    blind: bool = False
    theme: str | None = None
    names: tuple[BoundedText, ...] = ()
    metrics: Annotated[tuple[str, ...], BeforeValidator(wrap_in_list)] = ()
    rows: tuple[tuple[BoundedText, ...], ...] = Field((), max_length=50)
    id: BoundedText = ""
    question: BoundedText = ""
    choices: tuple[BoundedText, ...] = Field((), max_length=6)
    correct: StrictInteger | None = None
    decide: BoundedText | None = None
    cuts: tuple[StrictNumber, ...] = ()
    answer: BoundedText = ""


class LessonSettings(Settings):
    """The top-level keys of a lesson file."""

    format: Literal[1] = 1
    title: BoundedText
    summary: BoundedText = ""
    scenario: str = "smith-2018"
    set: dict[str, Any] = Field(default_factory=dict)
    page: Annotated[tuple[PageSettings, ...], BeforeValidator(wrap_in_list)] = Field(
        min_length=1, max_length=50
    )
    try_next: BoundedText = ""


@dataclass(frozen=True)
class Page:
    """A validated page, with its scenario loaded and its text parsed into templates."""

    settings: PageSettings
    scenario: Scenario
    scope: PlaceholderScope
    text: TextTemplate
    question: TextTemplate
    choices: tuple[TextTemplate, ...]
    answer: TextTemplate
    rows: tuple[tuple[TextTemplate, ...], ...]
    answer_placeholder: Placeholder | None  # its value and `settings.cuts` give the correct choice

    @property
    def shows_trace(self) -> bool:
        """Whether the page displays the selection trace of one replicate."""
        return self.settings.show in ("steps", "errors", "model", *DATA_VIEWS)

    @property
    def prediction_key(self) -> str:
        """The key of the page's prediction in the progress file."""
        return self.settings.id or f"{self.settings.title}: {self.settings.question}"

    @property
    def placeholders(self) -> Iterator[Placeholder]:
        """Every placeholder on the page, including `answer_placeholder`."""
        cells = [cell for row in self.rows for cell in row]
        for template in (
            self.text,
            self.question,
            self.answer,
            *self.choices,
            *cells,
            (self.answer_placeholder,),
        ):
            yield from (part for part in template if isinstance(part, Placeholder))

    @property
    def needs_batch(self) -> bool:
        """Whether the page displays or quotes results from a batch of replicates."""
        displays_batch = self.shows_outcome if self.shows_trace else self.settings.show != "text"
        return displays_batch or any(placeholder.needs_batch for placeholder in self.placeholders)

    @property
    def shows_outcome(self) -> bool:
        """Whether the page reveals its replicate's outcome, and so must say how typical it is."""
        return bool(self.settings.replicate or self.settings.then or self.settings.step != "start")


@dataclass(frozen=True)
class Lesson:
    """A validated lesson."""

    name: str
    key: str  # in the progress file: the name of a bundled lesson, or else the absolute path
    title: str
    summary: str
    pages: tuple[Page, ...]


def load_lesson(source: str | Path) -> Lesson:
    """Load and validate a bundled lesson or a lesson file. `try_next` becomes the last page."""
    path = locate_lesson(source)
    with prefix_errors_with_file(path):
        file = validate_settings(LessonSettings, read_toml(path))
        pages_by_prefix = {f"page[{number}].": page for number, page in enumerate(file.page, 1)}
        if file.try_next:
            pages_by_prefix["try_next: "] = PageSettings(
                title=EXERCISE_PAGE_TITLE, text=file.try_next
            )
        pages = tuple(
            _build_page(page, file, path.parent, prefix) for prefix, page in pages_by_prefix.items()
        )
    name = path.stem.removeprefix("0")
    return Lesson(
        name, name if is_bundled(path) else str(path.resolve()), file.title, file.summary, pages
    )


def _build_page(page: PageSettings, lesson: LessonSettings, directory: Path, prefix: str) -> Page:
    """Return the validated page. Paths are relative to `directory`; `prefix` starts error keys."""
    settings = _flatten_settings(page.set)
    if not page.scenario:  # the lesson's overrides apply only to the lesson's scenario
        settings = _flatten_settings(lesson.set) | settings
    try:
        scenario = load_scenario(
            locate_scenario(page.scenario or lesson.scenario, directory), settings
        )
    except InputError as error:
        raise InvalidKeyError(f"{prefix}scenario", str(error)) from None
    scope = PlaceholderScope(scenario.study, 0, 0).apply_overrides(
        page.cell, page.method, f"{prefix}cell"
    )
    _check_page(page, prefix)
    if page.show == "wall" and not scenario.study.methods[scope.method_index].kind.selects_terms:
        raise InvalidKeyError(f"{prefix}show", "it needs a method that selects terms.", page.show)
    if page.variable and page.show in DATA_VIEWS:
        with prefix_setting_errors(prefix):
            labels = scenario.study.cells[scope.cell_index].list_column_labels()
            find_index_by_name(page.variable, dict.fromkeys(labels, 0), "variable")
    elif page.variable:
        check_variable(page.variable, scenario.study.cells, prefix, "variable")

    def parse_field(name: str, text: str) -> TextTemplate:
        return parse_template(text, scope, prefix + name)

    answer_placeholder = None
    if page.decide:
        answer_placeholder = parse_placeholder(page.decide.strip("{} "), scope, f"{prefix}decide")
    return Page(
        settings=page,
        scenario=scenario,
        scope=scope,
        text=parse_field("text", page.text),
        question=parse_field("question", page.question),
        choices=tuple(parse_field("choices", choice) for choice in page.choices),
        answer=parse_field("answer", page.answer),
        rows=tuple(tuple(parse_field("rows", cell) for cell in row) for row in page.rows),
        answer_placeholder=answer_placeholder,
    )


def _flatten_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return `settings` with dotted keys. TOML parses `data.candidates = 50` as a nested table."""
    flattened: dict[str, Any] = {}
    for key, value in settings.items():
        if key in ("data", "method") and isinstance(value, dict):
            for inner_key, inner_value in value.items():
                flattened[f"{key}.{inner_key}"] = inner_value
        else:
            flattened[key] = value
    return flattened


def _check_page(page: PageSettings, prefix: str) -> None:
    """Raise `InvalidKeyError` for any error in `page` that does not depend on its scenario."""
    for name, specifier in {"step": page.step, "then": page.then}.items():
        if specifier is not None and not (specifier.isdecimal() and len(specifier) < 9):
            require_choice(prefix + name, specifier, STEP_KEYWORDS)
    if page.theme is not None:
        require_choice(f"{prefix}theme", page.theme, list(load_themes()))
    for metric in page.metrics:
        require_choice(
            f"{prefix}metrics", metric, list(VARIABLE_METRICS if page.variable else METRICS)
        )
    if page.show in ("grid", "methods") and len(page.metrics) > 1:
        raise InvalidKeyError(
            f"{prefix}metrics", "a plot shows one metric; a table can show several."
        )
    if len({len(row) for row in page.rows}) > 1 or () in page.rows:
        raise InvalidKeyError(
            f"{prefix}rows", "every row needs the same number of cells, and at least one."
        )
    if page.rows and page.show != "text":
        raise InvalidKeyError(f"{prefix}rows", "a page has either rows or show.")
    if bool(page.question) != (len(page.choices) > 1):
        raise InvalidKeyError(f"{prefix}choices", "a question and two to six choices go together.")
    if page.correct is not None and not 1 <= page.correct <= len(page.choices):
        raise InvalidKeyError(
            f"{prefix}correct", "it must be the number of a choice, from 1.", page.correct
        )
    if page.decide and (
        len(page.cuts) != len(page.choices) - 1 or list(page.cuts) != sorted(page.cuts)
    ):
        raise InvalidKeyError(
            f"{prefix}cuts",
            "it must be ascending numbers, one between each pair of adjacent choices.",
            page.cuts,
        )
